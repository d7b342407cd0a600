// Package cluster holds the operations on membership: listing, joining and
// leaving, and the join tokens.
package cluster

import (
	"context"
	"log/slog"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/members"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/relay"
)

// Side is an agent's side of membership: a members.Client or a members.Server.
type Side interface {
	Profile() model.Profile
	Members(context.Context) []members.Listing
	Join(ctx context.Context, address string) error
	Leave(context.Context) error
	Leaving() bool
	Recorded() bool
}

// Membership runs the operations of one agent.
type Membership struct {
	Side      Side
	Registrar *members.Registrar // nil on a client
	Tracker   *relay.Tracker
	Stop      func() // stops the agent
	Logger    *slog.Logger
}

// Members lists the members whose nodes the caller may read.
func (m *Membership) Members(ctx context.Context, rights *ops.Rights) []members.Listing {
	return ops.Keep(m.Side.Members(ctx), func(l members.Listing) bool { return rights.Keeps(acl.Node.Read(l.Profile.Node.Node)) })
}

func (m *Membership) mayManage(caller ops.Caller) error {
	return caller.Rights.Require(acl.Agent.Write(m.Side.Profile().Node.Node))
}

// Join makes this agent join the cluster of the one at address.
func (m *Membership) Join(ctx context.Context, caller ops.Caller, address string) error {
	if err := m.mayManage(caller); err != nil {
		return err
	}
	return m.Side.Join(ctx, address)
}

// Leave takes this agent out of its cluster and stops it. It stops also when
// the cluster cannot be told, which then finds the node failed.
func (m *Membership) Leave(ctx context.Context, caller ops.Caller) error {
	if err := m.mayManage(caller); err != nil {
		return err
	}
	defer m.Stop()
	if err := m.Side.Leave(context.WithoutCancel(ctx)); err != nil {
		m.Logger.Warn("stopping without having told the cluster, which will list this node as failed", "error", err)
	}
	return nil
}

// ForceLeave marks a dead node as left, or with prune removes any node and its key. It runs on the leader.
func (m *Membership) ForceLeave(ctx context.Context, caller ops.Caller, name string, prune bool) error {
	if err := caller.Rights.Require(acl.Operator.Write("")); err != nil {
		return err
	}
	return m.Registrar.ForceLeave(ctx, name, prune)
}

// Ready returns nil if the agent can serve requests that need the leader, or else why not.
func (m *Membership) Ready() error {
	position, _ := m.Tracker.Position()
	switch {
	case m.Side.Leaving():
		return model.Unavailable("the agent is leaving its cluster")
	case position.KnownLeader() && !m.Side.Recorded():
		return model.Unavailable("the cluster has not recorded this agent yet; if that lasts, see the leader's log")
	case position.KnownLeader():
		return nil
	case position.Leaderless:
		return model.ErrNoLeader
	}
	return position.Unreachable()
}
