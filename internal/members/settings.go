package members

import (
	"cmp"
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

// Settle returns the configuration to run with: the node's own, with what it
// takes of the cluster's settings. Call it before anything else uses the Node.
func (n *Node) Settle(ctx context.Context) (*config.Config, error) {
	if token := n.self.Secrets.Token; token != nil && n.cluster() != token.Cluster {
		ctx, cancel := context.WithTimeout(ctx, settleWait)
		defer cancel()
		if err := n.enroll(ctx, token.Address); n.isFatal(err) && !errors.Is(err, ErrSettingsChanged) {
			return nil, err
		}
	}
	m := n.memory.get()
	n.configure(n.configUnder(m))
	if !m.ByToken && settingsOf(n.cfg) != settingsOf(n.own) {
		n.log.Warn("the servers' ACL settings are stricter than this agent's, so it uses theirs; set acl.enabled and acl.default_policy as they do",
			"default_policy", n.cfg.ACL.DefaultPolicy)
	}
	return n.cfg, nil
}

// configUnder returns the configuration that the node should run with as the member m.
func (n *Node) configUnder(m membership) *config.Config {
	switch {
	case m.ByToken:
		return adopt(n.own, m.Settings)
	case n.own.Server, n.own.Dev: // under -dev, a restart would forget the settings again
		return n.own
	}
	return tighten(n.own, m.Settings)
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

// tighten returns cfg with ACLs that are no weaker than the cluster's. A client
// decides by itself who gets the leaves and the catalog that it holds, so a line
// that is missing from its file must not open them to everyone.
func tighten(cfg *config.Config, s link.Settings) *config.Config {
	if !s.ACLEnabled || cfg.ACL.Enabled && (cfg.ACL.DefaultPolicy == "deny" || s.ACLDefaultPolicy != "deny") {
		return cfg
	}
	c := *cfg
	c.ACL.Enabled, c.ACL.DefaultPolicy = true, s.ACLDefaultPolicy
	c.DefaultIntentionPolicy = cmp.Or(c.DefaultIntentionPolicy, s.DefaultIntentionPolicy) // unset, it follows the ACLs
	return &c
}
