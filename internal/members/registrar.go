package members

import (
	"context"
	"slices"
	"time"

	"github.com/legate-mesh/legate/internal/consensus"
	"github.com/legate-mesh/legate/internal/link"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/relay"
	"github.com/legate-mesh/legate/internal/retry"
	"github.com/legate-mesh/legate/internal/state"
)

// Registrar is the leader's side of membership. It alone changes the record of members.
type Registrar struct {
	node         *Node
	store        *state.Store
	raft         *consensus.Node
	peers        *peerFile
	links        *peerLinks
	peersChanged *signal
	attendance   attendance
}

// handle makes the registrar answer the calls of other agents whenever this server leads.
func (r *Registrar) handle(calls *relay.Calls) {
	r.attendance.restart(time.Now())
	admitCall.Handle(calls, fromServers(func(ctx context.Context, _ relay.Origin, command state.Admit) (admitted, error) {
		return r.admit(ctx, &command)
	}))
	reportCall.Handle(calls, fromServers(func(_ context.Context, _ relay.Origin, rep report) (reportAck, error) {
		return reportAck{Resend: !r.attendance.take(rep, time.Now())}, nil
	}))
	describeCall.Handle(calls, func(ctx context.Context, origin relay.Origin, profile model.Profile) (struct{}, error) {
		return struct{}{}, r.describe(ctx, origin, profile)
	})
	leaveCall.Handle(calls, func(ctx context.Context, origin relay.Origin, _ struct{}) (struct{}, error) {
		return struct{}{}, r.leave(ctx, origin.ID)
	})
	listCall.Handle(calls, func(context.Context, relay.Origin, struct{}) ([]Listing, error) {
		return listMembers(r.store.View()), nil
	})
}

// fromServers refuses a call that a client makes.
func fromServers[In, Out any](handler func(context.Context, relay.Origin, In) (Out, error)) func(context.Context, relay.Origin, In) (Out, error) {
	return func(ctx context.Context, origin relay.Origin, in In) (out Out, err error) {
		if !origin.Server {
			return out, model.Denied("Permission denied: the node %q is not a server", origin.Name)
		}
		return handler(ctx, origin, in)
	}
}

// admit records a node. A refusal, or a node that is recorded just so, costs no write.
func (r *Registrar) admit(ctx context.Context, command *state.Admit) (admitted, error) {
	view, id := r.store.View(), command.Profile.Node.ID
	admission, err := view.Admission(command, time.Now())
	if err != nil {
		if stale := r.raft.VerifyLease(ctx); stale != nil {
			return admitted{}, stale // a deposed leader may not know of a new token
		}
		return admitted{}, err
	}
	r.attendance.note(command.Key, time.Now())
	old := view.Member(id)
	if old != nil && old.Key == command.Key && old.Status == model.MemberAlive && old.Profile.SameAs(&command.Profile) && view.Published(old) {
		return admitted{Index: view.Applied(), Proof: old.Proof}, nil
	}
	for _, m := range append(admission.Displaced, old) {
		// A server that is replaced, or becomes a client, must lose its vote first.
		if m != nil && m.IsServer() && m.ID() != r.node.id && (m.Key != command.Key || !admission.Member.IsServer()) && !m.Key.IsZero() {
			if err := r.raft.RemovePeer(ctx, m.ID()); err != nil {
				return admitted{}, err
			}
		}
	}
	outcome, err := r.raft.Apply(ctx, command)
	if err != nil {
		return admitted{}, err
	}
	if old == nil || old.Key != command.Key || !old.Status.InCatalog() {
		r.node.log.Info("a node has joined", "node", admission.Member.Name(), "role", string(command.Profile.Role), "proof", string(admission.Member.Proof))
	}
	return admitted{Index: outcome.Index, Proof: outcome.View.Member(id).Proof}, nil
}

// describe lets a node update its own profile, and nothing else.
func (r *Registrar) describe(ctx context.Context, origin relay.Origin, profile model.Profile) error {
	if err := profile.Validate(); err != nil {
		return err
	}
	if profile.Node.ID != origin.ID || profile.Node.Node != origin.Name || (profile.Role == model.RoleServer) != origin.Server {
		return model.Denied("Permission denied: the node %q may describe only itself", origin.Name)
	}
	m := r.store.View().Member(origin.ID)
	if m == nil || !m.Status.InCatalog() {
		return model.NotApplied("the node %q is not yet recorded", origin.Name)
	}
	if profile.Node.Datacenter = r.node.cfg.Datacenter; m.Profile.SameAs(&profile) {
		return nil
	}
	_, err := r.admit(ctx, &state.Admit{Profile: profile, Key: m.Key})
	return err
}

// leave marks a node as left, and takes a server out of Raft.
func (r *Registrar) leave(ctx context.Context, id string) error {
	m := r.store.View().Member(id)
	hasHeir := slices.ContainsFunc(r.raft.Peers(), func(p consensus.Peer) bool { return p.Voter && p.ID != id })
	if m == nil || m.IsServer() && !hasHeir {
		return nil
	}
	r.links.markLeaving(id)
	if err := r.markLeft(ctx, id); err != nil || !m.IsServer() {
		return err
	}
	return r.raft.RemovePeer(ctx, id)
}

// markLeft lists a member as left, and removes its node from the catalog. Its key stays good.
func (r *Registrar) markLeft(ctx context.Context, id string) error {
	m := r.store.View().Member(id)
	if m == nil || !m.Status.InCatalog() {
		return nil
	}
	_, err := r.raft.Apply(ctx, &state.SetMemberStatus{IDs: []string{id}, Status: model.MemberLeft})
	if err == nil {
		r.node.log.Info("a node has left", "node", m.Name())
	}
	return err
}

// ForceLeave marks a dead node as left. A node that is linked stays, as it would
// in Consul, unless prune removes it with its key. The leader always stays.
func (r *Registrar) ForceLeave(ctx context.Context, name string, prune bool) error {
	m := r.store.View().MemberByName(name)
	if m == nil {
		return model.Refused("agent: No node found with name '%s': legate members lists them", name)
	}
	if m.ID() == r.node.id || !prune && r.staysLinked(ctx, m.Key) {
		r.node.log.Warn("force-leave has no effect on a node that is alive; stop it first", "node", m.Name())
		return nil
	}
	if err := r.dismissVoter(ctx, m); err != nil {
		return err
	}
	if !prune {
		return r.markLeft(ctx, m.ID())
	}
	if _, err := r.raft.Apply(ctx, &state.PruneMember{ID: m.ID()}); err != nil {
		return err
	}
	r.node.log.Info("a node was removed with its key", "node", m.Name())
	return r.dismissVoter(ctx, m) // autopilot may have added a live one back meanwhile
}

func (r *Registrar) dismissVoter(ctx context.Context, m *model.Member) error {
	if !m.IsServer() {
		return nil
	}
	return r.raft.RemovePeer(ctx, m.ID())
}

// staysLinked allows for the report of a node that has only just died to be on its way.
func (r *Registrar) staysLinked(ctx context.Context, key model.PublicKey) bool {
	for start := time.Now(); r.attendance.linked(key, time.Now()); {
		if time.Since(start) > reportInterval || !retry.Sleep(ctx, reportGap) {
			return true
		}
	}
	return false
}

// Establish makes the cluster CA of a new cluster, and records this server. It
// runs at the start of each term, before the leader serves anything.
func (r *Registrar) Establish(ctx context.Context) error {
	r.attendance.restart(time.Now())
	if r.store.View().ClusterCA() == nil {
		ca, err := link.NewClusterCA()
		if err != nil {
			return err
		}
		if _, err := r.raft.Apply(ctx, &state.InitCluster{CA: ca}); err != nil {
			return err
		}
	}
	proof := model.ProofSecret // it holds the whole state, so there is nothing left to prove
	if !r.node.policy.guarded {
		proof = model.ProofNone
	}
	_, err := r.admit(ctx, &state.Admit{Profile: r.node.Profile(), Key: r.node.self.Identity.Key(), Proof: proof})
	if kind := model.KindOf(err); kind == model.KindConflict || kind == model.KindDenied {
		r.node.log.Error("cannot record this server in the catalog", "error", err) // and leading without that beats not leading
		return nil
	}
	return err
}
