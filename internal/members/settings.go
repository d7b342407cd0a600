package members

import (
	"context"
	"errors"
	"time"

	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/link"
	"github.com/legate-mesh/legate/internal/model"
)

// settleWait bounds how long a first join may hold up the agent's start. If it
// takes longer, the agent starts without the cluster's settings, and again with them.
const settleWait = 1500 * time.Millisecond

// Settle returns the configuration to run with: for a node that comes by a join
// token, its own with the cluster's settings. Call it before anything else uses the Node.
func (n *Node) Settle(ctx context.Context) (*config.Config, error) {
	if token := n.self.Secrets.Token; token != nil && n.cluster() != token.Cluster {
		ctx, cancel := context.WithTimeout(ctx, settleWait)
		defer cancel()
		if err := n.enroll(ctx, token.Address); n.isFatal(err) && !errors.Is(err, ErrSettingsChanged) {
			return nil, err
		}
	}
	if m := n.memory.get(); m.ByToken {
		n.configure(adopt(n.cfg, m.Settings))
	}
	return n.cfg, nil
}

// enroll has the agent at address admit the node, or if it is a client name
// its servers. It leaves no connection open.
func (n *Node) enroll(ctx context.Context, address link.Address) error {
	conn, welcome, err := n.dialer.Dial(ctx, address, func(remote *link.Remote) (link.Request, error) {
		if remote.Profile.Role != model.RoleServer {
			return n.tradeRequest(remote, n.memory.get().Servers)
		}
		return n.request(link.ForJoin), n.trustServer(remote)
	})
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	if conn.Remote.Profile.Role != model.RoleServer {
		n.seeds.add(clusterAddresses(welcome.Servers)...)
		return nil
	}
	return n.joined(address, conn, welcome)
}

func settingsOf(cfg *config.Config) link.Settings {
	return link.Settings{
		Datacenter: cfg.Datacenter, PrimaryDatacenter: cfg.PrimaryDatacenter, Domain: cfg.Domain,
		ACLEnabled: cfg.ACL.Enabled, ACLDefaultPolicy: cfg.ACL.DefaultPolicy, ACLDownPolicy: cfg.ACL.DownPolicy,
		ACLKeyListPolicy: cfg.ACL.EnableKeyListPolicy, DefaultIntentionPolicy: cfg.DefaultIntentionPolicy,
		MeshEnabled: cfg.Connect.Enabled,
	}
}

// The defaults of the two settings that a node may choose for itself.
const (
	defaultDomain     = "consul."
	defaultDownPolicy = "extend-cache"
)

// adopt returns a copy of cfg with the cluster's settings.
func adopt(cfg *config.Config, s link.Settings) *config.Config {
	c := *cfg
	c.Datacenter, c.PrimaryDatacenter = s.Datacenter, s.PrimaryDatacenter
	c.ACL.Enabled, c.ACL.DefaultPolicy, c.ACL.EnableKeyListPolicy = s.ACLEnabled, s.ACLDefaultPolicy, s.ACLKeyListPolicy
	c.DefaultIntentionPolicy = s.DefaultIntentionPolicy
	if c.Domain == defaultDomain {
		c.Domain = s.Domain
	}
	if c.ACL.DownPolicy == defaultDownPolicy {
		c.ACL.DownPolicy = s.ACLDownPolicy
	}
	if c.Server { // a client hears of this one with the roots, and needs no restart for it
		c.Connect.Enabled = s.MeshEnabled
	}
	return &c
}
