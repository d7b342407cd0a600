package state

import (
	"slices"
	"time"

	"github.com/legate-mesh/legate/internal/model"
)

// Admit records a node's key, or a known node's new profile, and enters it in
// the catalog as alive. The server that sends it has verified the proof; what
// the proof is worth is decided here, and a token's use is spent here.
type Admit struct {
	Profile model.Profile
	Key     model.PublicKey
	Proof   model.Proof     `cbor:",omitempty"`
	Token   model.PublicKey `cbor:",omitzero"` // with ProofJoinToken
}

func (*Admit) name() string { return "member.admit" }

// Admission is what an Admit would do.
type Admission struct {
	Member    *model.Member
	Displaced []*model.Member // dead members whose name or ID it takes
	spends    *model.JoinToken
}

// ErrUnknownKey refuses a node that has neither a recorded key nor a proof.
var ErrUnknownKey = model.Denied("the cluster does not know this node's key (it was removed with force-leave -prune, or never joined): " +
	"start the agent with a token from legate join-token create")

// Admission returns what c would do at now, or why it would be refused. A
// refusal is of KindConflict if it ends when a live node dies, or else KindDenied.
func (v *View) Admission(c *Admit, now time.Time) (Admission, error) {
	name := c.Profile.Node.Node
	admitted := &model.Member{Profile: c.Profile, Key: c.Key, Proof: c.Proof, Status: model.MemberAlive, Since: now}
	known := v.Member(c.Profile.Node.ID)
	if known != nil && known.Key != c.Key {
		known = nil
	}
	if known != nil && known.Status == model.MemberAlive {
		admitted.Since = known.Since
	}
	if known != nil && v.keyCovers(known, &c.Profile) {
		admitted.Proof, admitted.NameFixed = known.Proof, known.NameFixed
		return Admission{Member: admitted}, nil
	}

	var token *model.JoinToken
	switch {
	case c.Proof == model.ProofJoinToken:
		if token = v.JoinToken(model.JoinTokenID(c.Token)); token == nil || token.Key != c.Token {
			return Admission{}, model.Denied("join token %s is unknown to this cluster: make a new one with legate join-token create", model.JoinTokenID(c.Token))
		}
		if err := token.Admits(&c.Profile, now); err != nil {
			return Admission{}, err
		}
		admitted.NameFixed = token.Node != ""
	case c.Proof == "" && known == nil:
		return Admission{}, ErrUnknownKey
	case c.Proof == "":
		return Admission{}, model.Denied("this node joined as the %s %q, and its key alone cannot make it the %s %q: "+
			"go back to that, or start it with a token from legate join-token create -role %[3]s -node %[4]s",
			known.Profile.Role, known.Name(), c.Profile.Role, name)
	}

	rivals := v.rivals(c)
	for _, rival := range rivals {
		if rival.Status == model.MemberAlive && !rival.Key.IsZero() {
			return Admission{}, inUse(rival, name)
		}
	}
	if token != nil {
		if err := v.tokenCovers(token, c, rivals); err != nil {
			return Admission{}, err
		}
	}
	return Admission{Member: admitted, Displaced: rivals, spends: token}, nil
}

// keyCovers reports whether a member may take a profile with no new proof: in
// its own role, and under its own name or one that is free.
func (v *View) keyCovers(m *model.Member, p *model.Profile) bool {
	name := p.Node.Node
	return m.Profile.Role == p.Role &&
		(fold(m.Name()) == fold(name) || !m.NameFixed && v.MemberByName(name) == nil && v.Node(name) == nil)
}

// rivals returns the other members that have the name or the ID which c asks for.
func (v *View) rivals(c *Admit) []*model.Member {
	var rivals []*model.Member
	for _, m := range []*model.Member{v.MemberByName(c.Profile.Node.Node), v.Member(c.Profile.Node.ID)} {
		if m != nil && !slices.Contains(rivals, m) && (m.Key != c.Key || fold(m.ID()) != fold(c.Profile.Node.ID)) {
			rivals = append(rivals, m)
		}
	}
	return rivals
}

// tokenCovers checks that token names every node which c would replace, be it a
// member or one that was registered through the catalog.
func (v *View) tokenCovers(token *model.JoinToken, c *Admit, rivals []*model.Member) error {
	var replaced []string
	for _, m := range rivals {
		if !m.Key.IsZero() || fold(m.ID()) != fold(c.Profile.Node.ID) { // else it is the node of a restored snapshot, coming back
			replaced = append(replaced, m.Name())
		}
	}
	for _, n := range []*model.Node{v.Node(c.Profile.Node.Node), v.NodeByID(c.Profile.Node.ID)} {
		if n != nil && v.MemberByName(n.Node) == nil {
			replaced = append(replaced, n.Node)
		}
	}
	for _, name := range replaced {
		if !token.Names(name) {
			return model.Denied("this agent would replace the node %q, which join token %s does not name: "+
				"choose another -node, or make a token with legate join-token create -node %[1]s", name, token.ID)
		}
	}
	return nil
}

func inUse(rival *model.Member, name string) error {
	if fold(rival.Name()) != fold(name) {
		return model.Conflict("node ID %s is in use by the live node %q at %s: give each agent its own node_id and data directory",
			rival.ID(), rival.Name(), rival.Profile.Node.Address)
	}
	return model.Conflict("node name %q is in use by a live node with another key, at %s: choose another name with -node, or stop that node",
		rival.Name(), rival.Profile.Node.Address)
}

func (c *Admit) apply(tx *txn) error {
	admission, err := tx.Admission(c, tx.now)
	if err != nil {
		return err
	}
	for _, m := range admission.Displaced {
		// A node that only a snapshot knew keeps its services, if it knows the cluster's secrets.
		if returning := m.Key.IsZero() && m.ID() == admission.Member.ID() && admission.spends == nil; !returning {
			tx.withdraw(m)
		}
		tx.removeMember(m)
	}
	if admission.spends != nil {
		spent := *admission.spends
		spent.Used++
		tx.putJoinToken(&spent)
	}
	if old := tx.Member(c.Profile.Node.ID); old != nil && old.IsServer() && !admission.Member.IsServer() {
		tx.removeService(old.Name(), model.ServerService)
		tx.removeMember(old)
	}
	if admission.Member.IsServer() {
		tx.expelled.remove(tx, c.Key.String())
	}
	tx.putMember(admission.Member)
	return tx.publish(admission.Member)
}
