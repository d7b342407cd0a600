package members

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/legate-mesh/legate/internal/link"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/retry"
)

// joinWait bounds how long an explicit join waits for the link that it leads to.
const joinWait = 3 * time.Second

// errUncertified is why a client cannot use a server that has never had a leader.
var errUncertified = model.NotApplied("the server is not yet part of a cluster that has elected a leader")

// trustServer returns nil if a client, or a server with a join token, may join through remote.
func (n *Node) trustServer(remote *link.Remote) error {
	remembered, token := n.memory.get(), n.self.Secrets.Token
	switch {
	case !remote.Cluster.IsZero() && (remote.Cluster == remembered.Cluster || token != nil && remote.Cluster == token.Cluster):
		return nil
	case n.ByToken() && remote.Cluster.IsZero():
		return errUncertified
	case token != nil:
		return foreignError{model.Denied("%s is for another cluster: it names the cluster CA %s, and the server %q has %s; make a token on that cluster, or check the token's address",
			token, token.Cluster.Short(), remote.Profile.Node.Node, remote.Cluster.Short())}
	case remembered.ByToken:
		return model.Denied("the server %q is of another cluster than the one this node joined: to move the node, start it with a join token of that cluster", remote.Profile.Node.Node)
	}
	if err := n.policy.trusts(remote); err != nil {
		return err
	}
	if remote.Cluster.IsZero() {
		return errUncertified
	}
	if !n.policy.guarded && !remembered.Cluster.IsZero() && remembered.Proof != model.ProofNone {
		return model.Denied("the server %q is of another cluster than the one this node joined, and the node has no secret left to check it with", remote.Profile.Node.Node)
	}
	return nil
}

// foreignError says that a join token's address led to another cluster.
type foreignError struct{ error }

func (e foreignError) Unwrap() error { return e.error }

// request returns what the node asks of a server that it trusts.
func (n *Node) request(purpose link.Purpose) link.Request {
	request := link.Request{Purpose: purpose, Returning: !n.cluster().IsZero(), Adopts: n.ByToken() && !n.cfg.DatacenterGiven}
	if n.cfg.AutoEncrypt.TLS && !n.cfg.Server && !n.ByToken() {
		request.AutoEncrypt = true
		if n.agentToken != nil {
			request.AgentToken = n.agentToken()
		}
	}
	return request
}

// tradeRequest offers the addresses of servers to a client.
func (n *Node) tradeRequest(remote *link.Remote, servers []string) (link.Request, error) {
	if n.ByToken() {
		return link.Request{}, model.Denied("the agent %q at that address is a client: a node with a join token joins only through a server", remote.Profile.Node.Node)
	}
	return link.Request{Purpose: link.ForTrade, Servers: servers}, n.policy.trades(remote)
}

// joined remembers the server that welcomed the node at address. It returns
// ErrSettingsChanged if the node must take over other settings than it runs with.
func (n *Node) joined(address link.Address, conn *link.Conn, welcome link.Welcome) error {
	before := n.memory.get()
	err := n.memory.update(func(m *membership) {
		m.Cluster, m.Proof, m.Settings, m.Servers = conn.Remote.Cluster, welcome.Proof, welcome.Settings, nil
		if isDirect(address, conn, welcome) {
			m.Servers = welcome.Servers
		}
		if n.self.Secrets.Token != nil && n.self.Secrets.Token.Cluster == m.Cluster {
			entrance := n.self.Secrets.Token.Address
			m.ByToken, m.Entrance, m.EntranceCA = true, entrance.Target, []byte(entrance.CA)
		}
	})
	if err != nil {
		return fmt.Errorf("the node has joined, but cannot remember it: %w", err)
	}
	if before.Cluster != conn.Remote.Cluster {
		n.log.Info("joined the cluster", "datacenter", welcome.Settings.Datacenter, "cluster_ca", conn.Remote.Cluster.Short(), "proof", string(welcome.Proof))
	}
	if settingsOf(n.configUnder(n.memory.get())) != settingsOf(n.cfg) {
		return ErrSettingsChanged
	}
	if n.cfg.ACL.Enabled && !welcome.Settings.ACLEnabled {
		n.aclsOff.Do(func() {
			n.log.Warn("this agent has ACLs on and its server has them off, so it knows no token; set acl.enabled alike on both")
		})
	}
	return nil
}

// isDirect reports whether the node reached the server with no ingress between
// them, and so can expect to reach the other servers too.
func isDirect(address link.Address, conn *link.Conn, welcome link.Welcome) bool {
	return !address.IsURL() || welcome.Reached == conn.RemoteAddr().String()
}

// isFatal reports whether an attempt's error should stop the agent: it must
// start again, or the token that was to bring it in for the first time never will.
func (n *Node) isFatal(err error) bool {
	if errors.Is(err, ErrSettingsChanged) {
		return true
	}
	_, foreign := errors.AsType[foreignError](err)
	refused := link.IsRefusal(err) && model.KindOf(err) == model.KindDenied
	return (foreign || refused) && n.self.Secrets.Token != nil && n.cluster().IsZero()
}

// entrances returns where the node may find its cluster, but for the servers that it has met.
func (n *Node) entrances() ([]link.Address, <-chan struct{}) {
	addresses, changed := n.seeds.all()
	token := n.self.Secrets.Token
	if m := n.memory.get(); m.Entrance != "" && (token == nil || token.Cluster != m.Cluster) {
		addresses = append(addresses, link.Address{Target: m.Entrance, CA: string(m.EntranceCA)})
	}
	return addresses, changed
}

// join makes one attempt at each address that text stands for, and keeps it as a
// seed if an agent there accepts this node, or will once it has a leader.
func (n *Node) join(ctx context.Context, text string, attempt func(context.Context, link.Address) error) error {
	address, err := link.ParseAddress(text)
	if err != nil {
		return err
	}
	resolved, err := resolve(ctx, address)
	reached := false
	for _, one := range resolved {
		switch failure := attempt(ctx, one); {
		case failure == nil, errors.Is(failure, errNothingNew), errors.Is(failure, link.ErrSelf), model.IsPassing(failure):
			reached = true
		default:
			err = failure
		}
	}
	if !reached {
		return model.Refused("Failed to join %s: %w", address, err)
	}
	n.seeds.add(address)
	return nil
}

// insist fails if the node has not joined within retry_max attempts.
func (n *Node) insist(ctx context.Context, hasJoined func() bool) error {
	if n.cfg.RetryMax <= 0 || len(n.cfg.RetryJoin) == 0 {
		return nil
	}
	limit := time.Duration(n.cfg.RetryMax) * n.cfg.RetryInterval
	if retry.Sleep(ctx, limit) && !hasJoined() {
		return fmt.Errorf("max join retry exhausted: no agent in retry_join accepted this node within %s (retry_max times retry_interval)", limit)
	}
	return nil
}

// waitFor waits until done reports true, for limit at most, and returns its last answer.
func waitFor(ctx context.Context, limit time.Duration, done func() (bool, <-chan struct{})) bool {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		ok, changed := done()
		if ok {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}
