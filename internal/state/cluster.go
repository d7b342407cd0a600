package state

import (
	"github.com/legate-mesh/legate/internal/model"
)

// clusterTables hold who belongs to the cluster. They outlive a restore.
type clusterTables struct {
	clusterCA  table[*model.ClusterCA] // one row, under the empty key
	members    table[*model.Member]    // node ID
	joinTokens table[*model.JoinToken] // token ID
	// expelled holds the keys of removed servers, with the index of the removal.
	// Each still has a certificate from the cluster CA, which must no longer count.
	expelled table[uint64]

	membersByName table[string] // node name → node ID
	serverIDs     table[string] // node ID → node ID
}

const kindMember Kind = "member"

var (
	// MembersTopic covers every member.
	MembersTopic = Topic{Kind: "members"}
	// ServersTopic covers the members that are servers, and the cluster CA.
	ServersTopic = Topic{Kind: "servers"}
	// JoinTokensTopic covers every join token.
	JoinTokensTopic = Topic{Kind: "join-tokens"}
)

// MemberTopic covers the member with a node ID.
func MemberTopic(id string) Topic { return Topic{kindMember, fold(id)} }

func clusterArea() area {
	return area{
		commands: []Command{
			new(InitCluster), new(Admit), new(SetMemberStatus), new(PruneMember),
			new(CreateJoinToken), new(RevokeJoinToken),
		},
		sections: []section{
			newSection("cluster-ca", func(v *View) *table[*model.ClusterCA] { return &v.clusterCA }, nil),
			newSection("members", func(v *View) *table[*model.Member] { return &v.members },
				func(tx *txn, _ string, m *model.Member) error { tx.indexMember(m); return nil }),
			newSection("join-tokens", func(v *View) *table[*model.JoinToken] { return &v.joinTokens }, nil),
			newSection("expelled-servers", func(v *View) *table[uint64] { return &v.expelled }, nil),
		},
		topics: map[Kind]topicRule{
			kindMember: {exists: func(v *View, id string) bool { return v.Member(id) != nil }},
		},
		keep: keepCluster,
	}
}

// keepCluster carries the running cluster's members over a restore. Agents that
// only the snapshot knows stay listed without a key, so that they are found
// dead like any other if they do not join.
func keepCluster(restored *txn, running *View) {
	former := restored.Members()
	restored.clusterTables = running.clusterTables
	for _, m := range former {
		if m.Status.InCatalog() && restored.Member(m.ID()) == nil && restored.MemberByName(m.Name()) == nil {
			stranger := *m
			stranger.Key, stranger.Proof = model.PublicKey{}, ""
			restored.members.put(restored, fold(m.ID()), &stranger)
			restored.indexMember(&stranger)
		}
	}
	for _, m := range restored.Members() {
		if m.Key.IsZero() && restored.Node(m.Name()) == nil {
			restored.unindexMember(m) // a stranger from an earlier restore
			restored.members.remove(restored, fold(m.ID()))
		} else {
			_ = restored.publish(m) // the leader repairs whatever this leaves undone
		}
	}
}

// ClusterCA returns the cluster CA, or nil before the first leader has made it.
func (v *View) ClusterCA() *model.ClusterCA { return v.clusterCA.get("") }

// Member returns the member with a node ID, or nil.
func (v *View) Member(id string) *model.Member { return v.members.get(fold(id)) }

// MemberByName returns the member with a node name, or nil.
func (v *View) MemberByName(name string) *model.Member {
	id, ok := v.membersByName.lookup(fold(name))
	if !ok {
		return nil
	}
	return v.Member(id)
}

// Members returns every member, by ID.
func (v *View) Members() []*model.Member { return v.members.list("") }

// ServerMembers returns the members that are servers, by ID.
func (v *View) ServerMembers() []*model.Member {
	var servers []*model.Member
	for _, id := range v.serverIDs.scan("") {
		servers = append(servers, v.Member(id))
	}
	return servers
}

// ExpelledAt returns the index at which the server with this key was removed, or 0.
func (v *View) ExpelledAt(key model.PublicKey) uint64 { return v.expelled.get(key.String()) }

// InitCluster stores the cluster CA, unless there is one.
type InitCluster struct{ CA *model.ClusterCA }

func (*InitCluster) name() string { return "cluster.init" }

func (c *InitCluster) apply(tx *txn) error {
	if tx.ClusterCA() == nil {
		tx.clusterCA.put(tx, "", c.CA)
		tx.touch(ServersTopic)
	}
	return nil
}
