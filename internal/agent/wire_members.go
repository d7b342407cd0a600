package agent

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/agenttoken"
	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/httpapi"
	"github.com/legate-mesh/legate/internal/leader"
	"github.com/legate-mesh/legate/internal/link"
	"github.com/legate-mesh/legate/internal/members"
	"github.com/legate-mesh/legate/internal/ops/cluster"
	"github.com/legate-mesh/legate/internal/telemetry"
)

type memberParts struct {
	clusterPort net.Listener
	node        *members.Node
	server      *members.Server // servers
	client      *members.Client // clients
}

// wireClusterPort comes before the data directory is touched. A client that has
// joined before waits, since only its directory knows whether it listens at all.
func (w *wiring) wireClusterPort(context.Context) error {
	if cfg := w.Config; !cfg.Server && (cfg.JoinToken != "" || members.HasJoined(cfg.DataDir)) {
		return nil
	}
	return w.openClusterPort()
}

func (w *wiring) openClusterPort() error {
	listener, err := members.Listen(w.Config)
	if err != nil {
		return err
	}
	w.clusterPort = listener
	w.onClose(func() { _ = listener.Close() })
	return nil
}

func (w *wiring) wireNetwork(ctx context.Context) (err error) {
	files := w.tls.Cluster
	w.node, err = members.Open(members.Options{
		Config: w.Config, ID: w.nodeID, Dir: w.dir, Logger: telemetry.Named(w.Logger, "cluster"),
		Operator:   func() (*tls.Certificate, *x509.CertPool) { return files.Certificate(), files.Roots() },
		AgentToken: w.ownTokens.Func(agenttoken.Agent),
	})
	if err != nil {
		return err
	}
	if w.Config, err = w.node.Settle(ctx); err != nil {
		return err
	}
	node := w.node
	w.onReload(func(next *config.Config) error { node.Reload(next); return nil })

	if w.Config.Server {
		if w.server, err = members.NewServer(node, w.store, w.clusterPort); err != nil {
			return err
		}
		w.raftNetwork, w.dial, w.linkRequests = w.server, w.server.Dial, w.server.Requests()
		return nil
	}
	if w.clusterPort == nil && !node.ByToken() {
		if err := w.openClusterPort(); err != nil {
			return err
		}
	}
	w.client = members.NewClient(node, w.clusterPort)
	w.dial = w.client.Dial
	return nil
}

func (w *wiring) wireMembers(context.Context) error {
	agent, tokens := w.agent, w.tokens
	membership := &cluster.Membership{Tracker: w.relay.Tracker, Stop: func() { agent.stop(nil) }, Logger: w.Logger}
	var run func(context.Context) error
	if w.Config.Server {
		registrar := w.server.Attach(members.Attachments{
			Raft: w.raft, Calls: w.calls,
			MayWriteNode: func(ctx context.Context, secret, name string) error {
				grant, err := tokens.Resolve(ctx, secret)
				if err != nil {
					return err
				}
				return grant.Rights.Require(acl.Node.Write(name))
			},
		})
		w.duties = append(w.duties, leader.Duty{Name: "members", Establish: registrar.Establish, Run: registrar.Run})
		w.roster, membership.Side, membership.Registrar, run = w.server, w.server, registrar, w.server.Run
		joinTokens := &cluster.JoinTokens{Store: w.store, Log: w.log, Address: new(w.node.Profile()).ClusterAddress(), ACLEnabled: w.Config.ACL.Enabled}
		w.addRoutes(httpapi.MemberRoutes(membership, joinTokens, w.server.LinkHandler()))
	} else {
		w.client.Attach(w.relay, w.calls)
		membership.Side, run = w.client, w.client.Run
		w.addRoutes(httpapi.MemberRoutes(membership, nil, http.HandlerFunc(link.RefuseOnClient)))
	}
	agent.leave = membership.Side.Leave
	w.run("cluster", func(ctx context.Context) error {
		if err := run(ctx); !errors.Is(err, members.ErrSettingsChanged) {
			return err
		}
		agent.stop(ErrRestart)
		return nil
	})
	return nil
}
