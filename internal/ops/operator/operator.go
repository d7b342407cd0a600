// Package operator is the operations on the cluster itself: its Raft peers,
// autopilot, snapshots and usage.
package operator

import (
	"context"
	"sync/atomic"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/autopilot"
	"github.com/legate-mesh/legate/internal/consensus"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/state"
)

// Operator runs the operations on a server. A client has none, and relays them.
type Operator struct {
	Node   *consensus.Node
	Store  *state.Store
	Roster autopilot.Roster
	Pilot  *autopilot.Pilot

	registered atomic.Bool // this server's node has been seen in the catalog
}

const (
	raftProtocol = "3"
	unknown      = "(unknown)" // the name and address of a peer that the roster lacks
)

var (
	mayRead  = acl.Operator.Read("")
	mayWrite = acl.Operator.Write("")
)

// Leader returns the leader's address. It is "" while there is none, and until
// this server's own node is in the catalog: callers take a leader as the sign
// that they can use the agent, and make a session on its node at once.
func (o *Operator) Leader() string {
	if !o.registered.Load() {
		if o.Store.View().NodeByID(o.Node.ID()) == nil {
			return ""
		}
		o.registered.Store(true)
	}
	id, _ := o.Node.Leader()
	return o.servers()[id].Address
}

// Peers returns the addresses of the voters.
func (o *Operator) Peers() []string {
	addresses := []string{}
	for _, server := range o.raftServers() {
		if server.Voter {
			addresses = append(addresses, server.Address)
		}
	}
	return addresses
}

// RaftConfiguration returns the servers in this one's Raft configuration.
func (o *Operator) RaftConfiguration(caller ops.Caller) (api.RaftConfiguration, error) {
	if err := caller.Rights.Require(mayRead); err != nil {
		return api.RaftConfiguration{}, err
	}
	return api.RaftConfiguration{Servers: o.raftServers()}, nil
}

func (o *Operator) servers() map[string]model.Server {
	roster, _ := o.Roster.Servers()
	byID := make(map[string]model.Server, len(roster))
	for _, server := range roster {
		byID[server.ID] = server
	}
	return byID
}

func (o *Operator) raftServers() []*api.RaftServer {
	leader, _ := o.Node.Leader()
	known := o.servers()
	list := []*api.RaftServer{}
	for _, peer := range o.Node.Peers() {
		server, ok := known[peer.ID]
		if !ok {
			server = model.Server{Name: unknown, Address: unknown}
		}
		list = append(list, &api.RaftServer{
			ID: peer.ID, Node: server.Name, Address: server.Address, ProtocolVersion: raftProtocol,
			Leader: peer.ID == leader, Voter: peer.Voter, LastIndex: peer.LastIndex,
		})
	}
	return list
}

// RemovePeer takes the server with the given ID, or else address, out of Raft.
func (o *Operator) RemovePeer(ctx context.Context, caller ops.Caller, id, address string) error {
	if err := caller.Rights.Require(mayWrite); err != nil {
		return err
	}
	if id == "" && address == "" {
		return model.Invalid("Must specify either ?id with the server's ID or ?address with IP:port of peer to remove")
	}
	if id != "" && address != "" {
		return model.Invalid("Must specify only one of ?id or ?address")
	}
	field, wanted := "id", id
	if id == "" {
		field, wanted = "address", address
	}
	var matches []string
	for _, server := range o.raftServers() {
		if server.ID == id || server.Address == address {
			matches = append(matches, server.ID)
		}
	}
	switch len(matches) {
	case 0:
		return model.NotFound("%s %.80q was not found in the Raft configuration (see `legate operator raft list-peers`)", field, wanted)
	case 1:
		return o.Pilot.Remove(ctx, matches[0])
	}
	return model.Invalid("%d servers have had the address %.80q; name one by its ID", len(matches), address)
}

// TransferLead hands the lead to the voter with the given ID, or to any if that
// is empty, and returns once a new leader is known.
func (o *Operator) TransferLead(ctx context.Context, caller ops.Caller, id string) error {
	if err := caller.Rights.Require(mayWrite); err != nil {
		return err
	}
	return o.Node.TransferLead(ctx, id)
}
