package state

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/legate-mesh/legate/internal/model"
)

var clusterEpoch = time.Unix(1e9, 0)

// clusterLog applies commands to a store at clusterEpoch.
type clusterLog struct{ *Store }

func (l clusterLog) apply(cmd Command) error {
	encoded, err := Encode(cmd, clusterEpoch)
	if err != nil {
		return err
	}
	return l.Apply([]Entry{{Index: l.View().Applied() + 1, Data: encoded.Data}})[0].Err
}

func newClusterLog(t *testing.T, commands ...Command) clusterLog {
	t.Helper()
	l := clusterLog{NewStore()}
	for _, cmd := range commands {
		if err := l.apply(cmd); err != nil {
			t.Fatal(err)
		}
	}
	return l
}

func memberID(n byte) string { return fmt.Sprintf("00000000-0000-0000-0000-%012d", n) }

func admitClient(name string, id, key byte, proof model.Proof) *Admit {
	node := model.Node{ID: memberID(id), Node: name, Address: "10.0.0.1"}
	return &Admit{Profile: model.Profile{Role: model.RoleClient, Node: node}, Key: model.PublicKey{key}, Proof: proof}
}

func admitServer(name string, id, key byte, proof model.Proof) *Admit {
	c := admitClient(name, id, key, proof)
	c.Profile.Role = model.RoleServer
	return c
}

func admitByToken(name string, id, key, token byte) *Admit {
	c := admitClient(name, id, key, model.ProofJoinToken)
	c.Token = model.PublicKey{token}
	return c
}

func newJoinToken(key byte, node string, uses int) *CreateJoinToken {
	k := model.PublicKey{key}
	return &CreateJoinToken{Token: &model.JoinToken{
		ID: model.JoinTokenID(k), Key: k, Role: model.RoleClient, Node: node, Uses: uses, ExpirationTime: clusterEpoch.Add(time.Hour),
	}}
}

func memberService(node string) *Register {
	return &Register{Node: &model.Node{Node: node}, KeepNode: true, Services: []*model.Service{{ID: "web", Service: "web"}}}
}

func TestWhoMayTakeAName(t *testing.T) {
	const anyName, forDead, forFixed = 101, 102, 103
	for name, c := range map[string]struct {
		admit   *Admit
		refusal string
		keeps   bool // the services of the name that it asks for
	}{
		"its own key, with no proof":          {admitClient("dead", 2, 2, ""), "", true},
		"its own key, with a spent token":     {admitByToken("fixed", 3, 3, forFixed), "", true},
		"a new key, with no proof":            {admitClient("new", 9, 9, ""), "does not know this node's key", false},
		"a live name, in another case":        {admitClient("LIVE", 9, 9, model.ProofSecret), "in use by a live node", true},
		"a live node's ID":                    {admitClient("new", 1, 9, model.ProofSecret), "node ID", false},
		"a dead name, by a secret":            {admitClient("dead", 9, 9, model.ProofSecret), "", false},
		"a dead name and ID, by a secret":     {admitClient("dead", 2, 9, model.ProofSecret), "", false},
		"a dead name, by a token for it":      {admitByToken("dead", 9, 9, forDead), "", false},
		"a dead name, by any token":           {admitByToken("dead", 9, 9, anyName), `replace the node "dead"`, true},
		"a dead node's ID, by any token":      {admitByToken("new", 2, 9, anyName), `replace the node "dead"`, false},
		"an external node, by any token":      {admitByToken("external", 9, 9, anyName), `replace the node "external"`, true},
		"an external node, by a secret":       {admitClient("external", 9, 9, model.ProofSecret), "", true},
		"a rename to a free name":             {admitClient("new", 1, 1, ""), "", false},
		"a rename onto a dead node":           {admitClient("dead", 1, 1, ""), "its key alone cannot", true},
		"a rename of a node its token named":  {admitClient("new", 3, 3, ""), "its key alone cannot", false},
		"a client's key, as a server":         {admitServer("live", 1, 1, ""), "its key alone cannot", true},
		"a token that the cluster never made": {admitByToken("new", 9, 9, 99), "unknown to this cluster", false},
	} {
		t.Run(name, func(t *testing.T) {
			l := newClusterLog(t,
				newJoinToken(anyName, "", 1), newJoinToken(forDead, "dead", 1), newJoinToken(forFixed, "fixed", 1),
				admitClient("live", 1, 1, model.ProofSecret), admitClient("dead", 2, 2, model.ProofSecret), admitByToken("fixed", 3, 3, forFixed),
				memberService("live"), memberService("dead"), memberService("fixed"), memberService("external"),
				&SetMemberStatus{IDs: []string{memberID(2)}, Status: model.MemberFailed})
			err := l.apply(c.admit)
			if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
				t.Fatalf("the outcome is %v, want %q", err, c.refusal)
			}
			asked := c.admit.Profile.Node.Node
			if m := l.View().MemberByName(asked); err == nil && (m == nil || m.Key != c.admit.Key || m.Status != model.MemberAlive) {
				t.Errorf("the member is %+v", m)
			}
			if kept := l.View().Service(asked, "web") != nil; kept != c.keeps {
				t.Errorf("the node has its service: %t", kept)
			}
		})
	}
}

func TestMembersAndTheCatalogAlwaysAgree(t *testing.T) {
	const token, uses = 101, 2
	rapid.Check(t, func(rt *rapid.T) {
		l := newClusterLog(t, newJoinToken(token, "", uses))
		few := rapid.ByteRange(1, 4)
		admittedByToken := 0
		for range rapid.IntRange(1, 40).Draw(rt, "steps") {
			name, id, key := rapid.SampledFrom([]string{"a", "A", "b", "c"}).Draw(rt, "name"), few.Draw(rt, "id"), few.Draw(rt, "key")
			status := rapid.SampledFrom([]model.MemberStatus{model.MemberAlive, model.MemberFailed, model.MemberLeft, model.MemberAway}).Draw(rt, "status")
			cmd := rapid.SampledFrom([]Command{
				admitClient(name, id, key, ""), admitClient(name, id, key, model.ProofSecret), admitServer(name, id, key, model.ProofSecret),
				admitByToken(name, id, key, token), &SetMemberStatus{IDs: []string{memberID(id)}, Status: status}, &PruneMember{ID: memberID(id)},
			}).Draw(rt, "command")
			before := l.View()
			err := l.apply(cmd)
			if admit, ok := cmd.(*Admit); ok {
				if old := before.Member(memberID(id)); err == nil && admit.Proof == model.ProofJoinToken && (old == nil || old.Key != admit.Key) {
					admittedByToken++
				}
				for _, m := range before.Members() {
					if now := l.View().Member(m.ID()); m.Status == model.MemberAlive && (now == nil || now.Key != m.Key) {
						rt.Fatalf("the live node %s lost its place", m.Name())
					}
				}
			}
			if admittedByToken > uses {
				rt.Fatalf("a token of %d uses admitted %d keys", uses, admittedByToken)
			}
			checkMembers(rt, l.View())
		}
		var stored bytes.Buffer
		if err := l.View().Write(&stored); err != nil {
			rt.Fatal(err)
		}
		loaded, err := ReadView(&stored)
		if err != nil {
			rt.Fatal(err)
		}
		checkMembers(rt, loaded)
	})
}

func checkMembers(t rapid.TB, v *View) {
	t.Helper()
	nodes, servers, instances := 0, 0, 0
	for _, m := range v.Members() {
		if v.MemberByName(m.Name()) != m || m.Status.InCatalog() != v.PublishedExactly(m) {
			t.Fatalf("%+v shares its name, or is shown wrongly as %+v", m, v.Node(m.Name()))
		}
		if m.Status.InCatalog() {
			nodes++
		}
		if m.IsServer() {
			servers++
		}
		if m.IsServer() && m.Status.InCatalog() {
			instances++
		}
	}
	if len(v.Nodes()) != nodes || len(v.ServerMembers()) != servers || len(v.Instances(model.ServerService)) != instances {
		t.Fatalf("there are %d nodes, %d servers and %d instances, want %d, %d and %d",
			len(v.Nodes()), len(v.ServerMembers()), len(v.Instances(model.ServerService)), nodes, servers, instances)
	}
}

func TestARestoreKeepsTheRunningClustersKeysAndTakesNoneFromTheSnapshot(t *testing.T) {
	snapshot := newClusterLog(t, &InitCluster{CA: &model.ClusterCA{Seed: []byte{1}}}, newJoinToken(101, "", 1),
		admitServer("server", 1, 1, model.ProofSecret), admitClient("stranger", 2, 2, model.ProofSecret), memberService("server"), memberService("stranger"))
	l := newClusterLog(t, &InitCluster{CA: &model.ClusterCA{Seed: []byte{2}}}, newJoinToken(102, "", 1),
		admitServer("server", 3, 3, model.ProofSecret), admitClient("newer", 4, 4, model.ProofSecret))
	l.Replace(l.View().Restored(snapshot.View(), 100))

	v := l.View()
	checkMembers(t, v)
	if tokens := v.JoinTokens(); v.ClusterCA().Seed[0] != 2 || len(tokens) != 1 || tokens[0].Key[0] != 102 || v.MemberByName("server").Key[0] != 3 {
		t.Errorf("the CA is %v, the tokens are %v and the server is %+v", v.ClusterCA(), tokens, v.MemberByName("server"))
	}
	if err := l.apply(admitClient("stranger", 2, 2, "")); model.KindOf(err) != model.KindDenied {
		t.Errorf("a key from the snapshot gave %v", err)
	}
	if err := l.apply(admitClient("stranger", 2, 2, model.ProofSecret)); err != nil || len(l.View().Instances("web")) != 2 {
		t.Errorf("with the cluster's secret it gave %v, and left %d instances", err, len(l.View().Instances("web")))
	}
}
