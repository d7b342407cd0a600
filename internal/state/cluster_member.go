package state

import (
	"slices"
	"strconv"

	"github.com/legate-mesh/legate/internal/model"
)

// SetMemberStatus moves members to a status, and brings their part of the
// catalog up to date. It passes over a member that cannot make that move, since
// its sender may have raced with a join or a leave.
type SetMemberStatus struct {
	IDs    []string
	Status model.MemberStatus
}

func (*SetMemberStatus) name() string { return "member.status" }

// reachedFrom lists the statuses that lead to each. Only Admit brings back a
// member that has left or is away.
var reachedFrom = map[model.MemberStatus][]model.MemberStatus{
	model.MemberAlive:  {model.MemberAlive, model.MemberFailed},
	model.MemberFailed: {model.MemberAlive, model.MemberFailed},
	model.MemberLeft:   {model.MemberAlive, model.MemberFailed},
	model.MemberAway:   {model.MemberFailed, model.MemberLeft},
}

func (c *SetMemberStatus) apply(tx *txn) error {
	for _, id := range c.IDs {
		m := tx.Member(id)
		if m == nil || !slices.Contains(reachedFrom[c.Status], m.Status) {
			continue
		}
		if m.Status != c.Status {
			moved := *m
			moved.Status, moved.Since = c.Status, tx.now
			m = &moved
			tx.putMember(m)
		}
		if err := tx.publish(m); err != nil {
			return err
		}
	}
	return nil
}

// PruneMember removes a member with its key and its node.
type PruneMember struct{ ID string }

func (*PruneMember) name() string { return "member.prune" }

func (c *PruneMember) apply(tx *txn) error {
	if m := tx.Member(c.ID); m != nil {
		tx.withdraw(m)
		tx.removeMember(m)
	}
	return nil
}

func (tx *txn) putMember(m *model.Member) {
	if old := tx.Member(m.ID()); old != nil {
		tx.unindexMember(old)
		tx.touchMember(old)
	}
	tx.members.put(tx, fold(m.ID()), m)
	tx.indexMember(m)
	tx.touchMember(m)
}

func (tx *txn) removeMember(m *model.Member) {
	tx.members.remove(tx, fold(m.ID()))
	tx.unindexMember(m)
	tx.touchMember(m)
	if m.IsServer() && !m.Key.IsZero() {
		tx.expelled.put(tx, m.Key.String(), tx.index)
	}
}

func (tx *txn) indexMember(m *model.Member) {
	tx.membersByName.put(tx, fold(m.Name()), m.ID())
	if m.IsServer() {
		tx.serverIDs.put(tx, fold(m.ID()), m.ID())
	}
}

func (tx *txn) unindexMember(m *model.Member) {
	tx.membersByName.remove(tx, fold(m.Name()))
	tx.serverIDs.remove(tx, fold(m.ID()))
}

func (tx *txn) touchMember(m *model.Member) {
	tx.touch(MembersTopic, MemberTopic(m.ID()))
	tx.wake(OverviewTopic)
	if m.IsServer() {
		tx.touch(ServersTopic)
	}
}

// publish makes the catalog show m: its node, its serfHealth check and, for a
// server, its instance of the consul service.
func (tx *txn) publish(m *model.Member) error {
	if !m.Status.InCatalog() {
		tx.withdraw(m)
		return nil
	}
	node := m.Profile.Node
	if old := tx.Node(node.Node); old != nil && fold(old.ID) != fold(node.ID) {
		// The name is the member's. Without its ID, the row is no longer reserved.
		unreserved := *old
		unreserved.ID = ""
		tx.unindexNode(old)
		tx.nodes.put(tx, fold(old.Node), &unreserved)
	}
	if err := tx.putNode(&node); err != nil {
		return err
	}
	if m.IsServer() {
		if err := tx.putService(node.Node, serverService(&m.Profile)); err != nil {
			return err
		}
	}
	return tx.putCheck(aliveCheck(m))
}

// withdraw removes m's node from the catalog, with its services and sessions.
func (tx *txn) withdraw(m *model.Member) {
	if n := tx.NodeByID(m.ID()); n != nil {
		tx.removeNode(n.Node)
	}
}

// Published reports whether the catalog has m's node, its serfHealth check with
// the right status and, for a server, its consul service.
func (v *View) Published(m *model.Member) bool {
	check := v.Check(m.Name(), model.NodeAliveCheck)
	return check != nil && (check.Status == model.Passing) == (m.Status == model.MemberAlive) &&
		(!m.IsServer() || v.Service(m.Name(), model.ServerService) != nil)
}

// PublishedExactly reports, beyond Published, that nobody has changed m's node.
func (v *View) PublishedExactly(m *model.Member) bool {
	return v.Published(m) && v.Node(m.Name()).SameAs(&m.Profile.Node)
}

func aliveCheck(m *model.Member) *model.Check {
	c := &model.Check{
		Node: m.Name(), CheckID: model.NodeAliveCheck, Name: "Serf Health Status",
		Status: model.Passing, Output: "Agent alive and reachable",
	}
	if m.Status != model.MemberAlive {
		c.Status, c.Output = model.Critical, "Agent not live or unreachable"
	}
	return c
}

func serverService(p *model.Profile) *model.Service {
	replica := strconv.FormatBool(p.ReadReplica)
	return &model.Service{
		ID: model.ServerService, Service: model.ServerService, Tags: []string{},
		Port: int(p.ServerPort), Weights: model.Weights{Passing: 1, Warning: 1},
		Meta: map[string]string{
			"version": p.APIVersion, "legate_version": p.Version,
			"raft_version": "3", "non_voter": replica, "read_replica": replica,
		},
	}
}
