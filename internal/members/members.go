// Package members decides who is in the cluster and who is alive.
//
// A Client keeps one link to some server. A Server admits the links of other
// agents, keeps one to each of its peers, and reports them to the leader, whose
// Registrar turns joins, leaves and silence into commands.
package members

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/datadir"
	"github.com/legate-mesh/legate/internal/link"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/watch"
)

// The timing of failure detection.
const (
	failAfter       = 7 * time.Second  // from when a node was last heard to its serfHealth turning critical
	termGrace       = 15 * time.Second // what a new leader gives the nodes that it has had no word of
	leaderlessAfter = 2 * time.Second  // how long a server goes without a leader before it says so
	reportInterval  = 500 * time.Millisecond
)

// ErrSettingsChanged ends Run when the cluster's settings are not those that
// the agent was started with. They are saved, and Settle returns them next time.
var ErrSettingsChanged = errors.New("the cluster's settings have changed")

// Options is what a Node is made from.
type Options struct {
	Config *config.Config
	ID     string
	Dir    *datadir.Dir
	Logger *slog.Logger
	// Operator returns the operator's TLS files for the cluster port. Optional.
	Operator func() (*tls.Certificate, *x509.CertPool)
	// AgentToken returns the token with which a client joins under auto_encrypt. Optional.
	AgentToken func() string
}

// Node is an agent's standing in its cluster, whatever its role: its key, what
// it can prove, and what it remembers of having joined.
type Node struct {
	id         string
	own, cfg   *config.Config // as it was given, and with the cluster's settings
	dir        *datadir.Dir
	log        *slog.Logger
	agentToken func() string

	self    *link.Self
	dialer  *link.Dialer
	policy  policy
	memory  *memory
	seeds   *seeds
	profile watch.Value[model.Profile]
	leaving atomic.Bool
	tunnels *link.Queue
	aclsOff sync.Once // for the warning that the servers have them off
}

// Open loads the node's key, or makes one, and what it remembers.
func Open(o Options) (*Node, error) {
	n := &Node{id: o.ID, own: o.Config, dir: o.Dir, log: o.Logger, agentToken: o.AgentToken, tunnels: link.NewQueue("tunnels")}
	identity, err := loadIdentity(o.Dir)
	if err != nil {
		return nil, err
	}
	if n.memory, err = loadMemory(o.Dir); err != nil {
		return nil, err
	}
	n.self = &link.Self{Identity: identity, Profile: n.Profile}
	n.dialer = &link.Dialer{Self: n.self}
	if n.self.Secrets, err = secretsOf(o); err != nil {
		return nil, err
	}
	if n.seeds, err = newSeeds(o.Config, n.self.Secrets.Token); err != nil {
		return nil, err
	}
	if chain := n.memory.get().Chain; chain != nil && o.Config.Server {
		if err := identity.ShowChain(chain); err != nil {
			return nil, fmt.Errorf("%s: %w", o.Dir.Path(memoryFile), err)
		}
	}
	n.configure(o.Config)
	return n, nil
}

func secretsOf(o Options) (link.Secrets, error) {
	cfg := o.Config
	secrets := link.Secrets{
		Encrypt: cfg.EncryptKey(), Operator: o.Operator,
		ServerName: "server." + cfg.Datacenter + "." + strings.TrimSuffix(cfg.Domain, "."),
	}
	if token := cfg.ACL.Tokens.InitialManagement; cfg.Server && policyOf(cfg, false).wantsManagement() {
		secrets.Management = link.ManagementKey(string(token))
	}
	if cfg.JoinToken == "" {
		return secrets, nil
	}
	if cfg.Bootstrap {
		return secrets, errors.New("an agent with a join token joins a cluster, and so cannot start one: remove -dev, -bootstrap or -bootstrap-expect=1")
	}
	var err error
	secrets.Token, err = link.ParseToken(string(cfg.JoinToken))
	return secrets, err
}

// configure derives from cfg all that depends on the cluster's settings.
func (n *Node) configure(cfg *config.Config) {
	n.cfg, n.policy = cfg, policyOf(cfg, n.ByToken())
	n.policy.serverName = n.self.Secrets.ServerName
	n.profile.Set(profileOf(cfg, n.id))
}

// ByToken reports whether the node came, or is about to come, by a join token.
func (n *Node) ByToken() bool { return n.self.Secrets.Token != nil || n.memory.get().ByToken }

// cluster returns the cluster that the node belongs to, or zero before it has one.
func (n *Node) cluster() link.Fingerprint { return n.memory.get().Cluster }

// Profile returns what the node says about itself.
func (n *Node) Profile() model.Profile {
	profile, _ := n.profile.Get()
	return profile
}

// Leaving reports whether the node has been told to leave.
func (n *Node) Leaving() bool { return n.leaving.Load() }

// Reload takes the node's metadata from a configuration that was read again.
func (n *Node) Reload(cfg *config.Config) {
	profile := n.Profile()
	if meta := metaOf(cfg); !maps.Equal(meta, profile.Node.Meta) {
		profile.Node.Meta = meta
		n.profile.Set(profile)
	}
}

func profileOf(cfg *config.Config, id string) model.Profile {
	p := model.Profile{
		Node: model.Node{
			ID: id, Node: cfg.NodeName, Address: cfg.Network.Advertise.String(), Datacenter: cfg.Datacenter,
			TaggedAddresses: cfg.TaggedAddresses, Meta: metaOf(cfg),
		},
		Role: model.RoleClient, ClusterPort: cfg.Network.Cluster.Port(), ACLs: cfg.ACL.Enabled,
		Version: model.Version, APIVersion: model.ConsulVersion,
	}
	if cfg.Locality != (config.Locality{}) {
		p.Node.Locality = &model.Locality{Region: cfg.Locality.Region, Zone: cfg.Locality.Zone}
	}
	if cfg.Server {
		p.Role, p.ReadReplica, p.Expect = model.RoleServer, cfg.ReadReplica, cfg.BootstrapExpect
		p.ServerPort = uint16(max(cfg.Ports.Server, 0)) //nolint:gosec // config has checked the range
	}
	return p
}

// metaOf adds the keys that Consul's agents put on their own node.
func metaOf(cfg *config.Config) map[string]string {
	meta := map[string]string{"consul-network-segment": "", "consul-version": model.ConsulVersion}
	maps.Copy(meta, cfg.NodeMeta)
	return meta
}

// Listen opens the cluster port.
func Listen(cfg *config.Config) (net.Listener, error) {
	listener, err := net.Listen("tcp", cfg.Network.Cluster.String())
	if err != nil {
		return nil, fmt.Errorf("opening the cluster port: %w (stop the agent that has it, or set ports.serf_lan or -bind)", err)
	}
	return listener, nil
}
