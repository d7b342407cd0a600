package members

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/legate-mesh/legate/internal/link"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
)

// admitTimeout bounds a handshake's wait for the leader. The node then tries another server.
const admitTimeout = 3 * time.Second

// door decides on the agents that dial a server.
type door struct {
	*Node
	Attachments
	store     *state.Store
	circle    *circle
	bulletin  *bulletin
	hub       *hub
	raftConns *link.Queue
	dialBack  func(peer)

	refusals, open *slog.Logger // quiet, since strangers cause their lines
}

func (d *door) admit(ctx context.Context, remote *link.Remote, request link.Request) (link.Admission, error) {
	ctx, cancel := context.WithTimeout(ctx, admitTimeout)
	defer cancel()
	admission, err := d.decide(ctx, remote, request)
	if err != nil && ctx.Err() != nil {
		return link.Admission{}, model.ErrNoLeader
	}
	if err != nil && !model.IsPassing(err) {
		linksRefused.Inc()
		d.refusals.Warn("refused an agent", "node", remote.Profile.Node.Node, "advertises", remote.Profile.Node.Address, "reason", err)
	}
	if request.Purpose == link.ForJoin {
		admission.Serve = nil
	}
	news, _ := d.bulletin.notices.Get()
	admission.Welcome.Settings, admission.Welcome.Servers, admission.Welcome.Leaderless = settingsOf(d.cfg), news.addresses(), news.Leaderless
	return admission, err
}

func (d *door) decide(ctx context.Context, remote *link.Remote, request link.Request) (link.Admission, error) {
	node := &remote.Profile.Node
	node.ID = strings.ToLower(node.ID)
	if node.Datacenter != d.cfg.Datacenter && !request.Adopts {
		return link.Admission{}, model.Denied("the node %q is in datacenter %.64q and this cluster is %q: set -datacenter on the node", node.Node, node.Datacenter, d.cfg.Datacenter)
	}
	node.Datacenter = d.cfg.Datacenter
	switch isServer := remote.Profile.Role == model.RoleServer; {
	case isServer && request.Purpose == link.ForRaft:
		return d.admitRaft(remote)
	case request.Purpose != link.ForLink && request.Purpose != link.ForJoin:
		return link.Admission{}, model.Denied("a %s may not make that kind of connection", remote.Profile.Role)
	case isServer:
		return d.admitServer(ctx, remote, request)
	}
	return d.admitClient(ctx, remote, request)
}

// admitRaft never takes a proof: a server is admitted by its link first.
func (d *door) admitRaft(remote *link.Remote) (link.Admission, error) {
	if !d.circle.knows(remote) {
		return link.Admission{}, model.NotApplied("server %q has not joined this one yet", remote.Profile.Node.Node)
	}
	p := d.circle.meet(remote, "")
	if p.Replaced {
		return link.Admission{}, model.NotApplied("%w", errReplaced)
	}
	return link.Admission{Serve: func(ctx context.Context, conn *link.Conn) { d.raftConns.Offer(ctx, whileAdmitted(p, conn)) }}, nil
}

func (d *door) admitServer(ctx context.Context, remote *link.Remote, request link.Request) (link.Admission, error) {
	if err := d.circle.check(remote); err != nil {
		return link.Admission{}, err
	}
	proof, err := d.policy.admits(remote, request)
	switch known := d.circle.knows(remote); {
	case known && (err != nil || proof == model.ProofJoinToken):
		proof, err = "", nil
	case proof == model.ProofJoinToken:
		// The leader records it as it spends the token, and so this server has nothing to vouch for.
		proof = ""
		_, err = d.askLeader(ctx, &state.Admit{Profile: remote.Profile, Key: remote.Key, Proof: model.ProofJoinToken, Token: remote.Shown.Token})
	case err == nil && !known:
		_, err = d.store.View().Admission(&state.Admit{Profile: remote.Profile, Key: remote.Key, Proof: proof}, time.Now())
		d.warnIfOpen(proof)
	}
	if err != nil {
		return link.Admission{}, err
	}
	p := d.circle.meet(remote, proof)
	if m := d.store.View().Member(p.id()); m != nil && m.Key == p.Key {
		proof = m.Proof
	}
	peer := link.Peer{ID: p.id(), Name: p.Profile.Node.Node, Role: model.RoleServer, Proof: proof}
	return link.Admission{Welcome: link.Welcome{Proof: proof}, Serve: func(ctx context.Context, conn *link.Conn) {
		d.dialBack(p)
		d.hub.serveServer(ctx, link.NewSession(conn, peer), p)
	}}, nil
}

func (d *door) admitClient(ctx context.Context, remote *link.Remote, request link.Request) (link.Admission, error) {
	if news, _ := d.bulletin.notices.Get(); d.Leaving() || request.NeedLeader && news.Leaderless {
		return link.Admission{}, model.ErrNoLeader
	}
	proof, err := d.recordClient(ctx, remote, request)
	if err != nil {
		return link.Admission{}, err
	}
	peer := link.Peer{ID: remote.Profile.Node.ID, Name: remote.Profile.Node.Node, Role: model.RoleClient, Proof: proof}
	return link.Admission{Welcome: link.Welcome{Proof: proof}, Serve: func(ctx context.Context, conn *link.Conn) {
		d.hub.serveClient(ctx, link.NewSession(conn, peer))
	}}, nil
}

// recordClient makes sure that the state has the client, and returns how it
// joined. One that is there already gets in without a leader.
func (d *door) recordClient(ctx context.Context, remote *link.Remote, request link.Request) (model.Proof, error) {
	command := &state.Admit{Profile: remote.Profile, Key: remote.Key}
	m := d.store.View().Member(remote.Profile.Node.ID)
	if m != nil && (m.Key != remote.Key || m.IsServer() || m.Name() != remote.Profile.Node.Node) {
		m = nil
	}
	if m != nil {
		if m.Status.InCatalog() && m.Profile.SameAs(&remote.Profile) {
			return m.Proof, nil
		}
		proof, err := d.askLeader(ctx, command)
		if model.IsPassing(err) && m.Status.InCatalog() {
			return m.Proof, nil // it describes itself once there is a leader
		}
		return proof, err
	}

	proof, unproved := d.policy.admits(remote, request)
	if proof == model.ProofAgentToken {
		unproved = d.checkAgentToken(ctx, remote, request)
	}
	if unproved == nil {
		command.Proof, command.Token = proof, remote.Shown.Token
		d.warnIfOpen(proof)
	} else if !request.Returning {
		return "", unproved
	}
	recorded, err := d.askLeader(ctx, command)
	if model.KindOf(err) == model.KindDenied && model.IsPassing(unproved) {
		return "", unproved
	}
	return recorded, err
}

func (d *door) checkAgentToken(ctx context.Context, remote *link.Remote, request link.Request) error {
	if !d.cfg.ACL.Enabled && !d.policy.encrypt && remote.OverHTTP {
		return errOpenOverHTTP
	}
	err := d.MayWriteNode(ctx, request.AgentToken, remote.Profile.Node.Node)
	if err != nil && !model.IsPassing(err) {
		return model.Denied("auto_encrypt needs an agent token (acl.tokens.agent) with node:write on %q: %w", remote.Profile.Node.Node, err)
	}
	return err
}

func (d *door) warnIfOpen(proof model.Proof) {
	if proof == model.ProofNone {
		d.open.Warn("this cluster admits anyone who can reach its cluster port; set encrypt, or turn on ACLs and use join tokens")
	}
}

// askLeader has the leader admit a node, and waits until this server's state shows it.
func (d *door) askLeader(ctx context.Context, command *state.Admit) (model.Proof, error) {
	result, err := admitCall.Try(ctx, d.Calls, *command)
	if err == nil {
		err = d.Raft.WaitApplied(ctx, result.Index)
	}
	if err != nil && ctx.Err() != nil {
		err = model.ErrNoLeader
	}
	return result.Proof, err
}
