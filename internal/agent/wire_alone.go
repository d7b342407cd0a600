package agent

import (
	"context"
	"net/netip"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/leader"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
)

// wireAlone makes a server that has no cluster port the whole of its cluster.
func (w *wiring) wireAlone() {
	cfg := w.Config
	address := netip.AddrPortFrom(cfg.Network.Advertise, uint16(cfg.Ports.Server))
	w.roster = loneRoster{ID: w.nodeID, Name: cfg.NodeName, Address: address.String(), Status: model.MemberAlive}
	w.duties = append(w.duties, leader.Duty{Name: "own node", Establish: func(ctx context.Context) error {
		_, err := w.log.Apply(ctx, &state.Register{
			Node: &model.Node{
				ID: w.nodeID, Node: cfg.NodeName, Address: address.Addr().String(), Datacenter: cfg.Datacenter,
				TaggedAddresses: cfg.TaggedAddresses, Meta: cfg.NodeMeta,
			},
			Services: []*model.Service{{
				ID: model.ServerService, Service: model.ServerService, Tags: []string{}, Port: cfg.Ports.Server,
				Weights: model.Weights{Passing: 1, Warning: 1},
			}},
			Checks: []*model.Check{{
				Node: cfg.NodeName, CheckID: model.NodeAliveCheck, Name: "Serf Health Status",
				Status: api.HealthPassing, Output: "Agent alive and reachable",
			}},
		})
		return err
	}})
}

type loneRoster model.Server

func (r loneRoster) Servers() ([]model.Server, <-chan struct{}) {
	return []model.Server{model.Server(r)}, nil
}

func (loneRoster) ForceLeave(_ context.Context, id string) error {
	return model.NotFound("no server has the ID %s", id)
}
