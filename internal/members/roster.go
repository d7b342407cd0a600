package members

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/legate-mesh/legate/internal/consensus"
	"github.com/legate-mesh/legate/internal/link"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
	"github.com/legate-mesh/legate/internal/telemetry"
	"github.com/legate-mesh/legate/internal/watch"
)

// strayAfter is how long a server that the cluster never recorded is remembered without a link.
const strayAfter = time.Minute

// bulletin is what a server has concluded about its cluster, for its other parts to act on.
type bulletin struct {
	stale   signal                      // raised by whoever changes what it is worked out from
	servers watch.Value[[]model.Server] // for autopilot
	notices watch.Value[notice]         // for the linked agents
	toDial  watch.Value[[]link.Address] // for the mesh
}

// roster keeps the bulletin up to date.
type roster struct {
	*circle
	raft     *consensus.Node
	hub      *hub
	bulletin *bulletin

	led         time.Time            // when a leader was last known; zero if none ever was
	strays      map[string]time.Time // since when each has been neither recorded nor linked
	certificate telemetry.Trouble
	bootstrap   telemetry.Trouble
}

// known is a server in the roster.
type known struct {
	profile model.Profile
	status  model.MemberStatus
	link    peerLink // zero for this server, and for one that it has no link to
}

func (r *roster) run(ctx context.Context) {
	subscription := r.store.Subscribe(state.ServersTopic)
	defer subscription.Release()
	ticker := time.NewTicker(leaderlessAfter / 8)
	defer ticker.Stop()
	for {
		stale := r.bulletin.stale.next()
		view, recorded := subscription.Current()
		leader, elected := r.raft.Leader()
		_, seeded := r.seeds.all()
		_, described := r.profile.Get()
		_, linked := r.links.to(leader) // a leader that this server cannot report to is of no use to its nodes
		r.refresh(view, linked || leader == r.id)
		select {
		case <-ctx.Done():
			return
		case <-stale:
		case <-recorded:
		case <-elected:
		case <-seeded:
		case <-described:
		case <-ticker.C:
		}
	}
}

func (r *roster) refresh(view *state.View, hasLeader bool) {
	now := time.Now()
	if hasLeader {
		r.led = now
		r.dropStrays(view, now)
	}
	r.peers.follow(view, r.id)
	if err := r.certify(view); r.certificate.Changed(err) && err != nil {
		r.log.Error("cannot keep this server's certificate", "error", err)
	}

	all := r.list(view)
	news := notice{Leaderless: now.Sub(r.led) > leaderlessAfter, Leaving: r.Leaving(), HasState: r.raft.HasState()}
	if !news.HasState {
		news.Founder = r.considerBootstrap(all)
	}
	var servers []model.Server
	for _, k := range all {
		news.Servers = append(news.Servers, listingOf(k.profile, k.status))
		servers = append(servers, k.profile.Server(k.status))
	}
	setIfChanged(&r.bulletin.servers, servers)
	setIfChanged(&r.bulletin.notices, news)
	setIfChanged(&r.bulletin.toDial, r.toDial(view, all, hasLeader))
}

func setIfChanged[T any](value *watch.Value[T], next T) {
	if old, _ := value.Get(); !reflect.DeepEqual(old, next) {
		value.Set(next)
	}
}

// certify signs this server's certificate once the cluster has recorded its key.
func (r *roster) certify(view *state.View) error {
	ca, self, identity := view.ClusterCA(), view.Member(r.id), r.self.Identity
	if ca == nil || self == nil || self.Key != identity.Key() || identity.Cluster() == link.FingerprintOf(ca) {
		return nil
	}
	chain, err := identity.ServerChain(ca)
	if err != nil {
		return err
	}
	if err := identity.ShowChain(chain); err != nil {
		return err
	}
	return r.memory.update(func(m *membership) { m.Cluster, m.Chain = link.FingerprintOf(ca), chain })
}

// list returns this server and its peers, by ID. The cluster's record gives a
// server's status, so that a link which drops for a moment does not get it removed.
func (r *roster) list(view *state.View) []known {
	all := []known{{profile: r.Profile(), status: model.MemberAlive}}
	if self := view.Member(r.id); self != nil && r.Leaving() {
		all[0].status = self.Status
	}
	for _, p := range r.peers.all() {
		k := known{profile: p.Profile, status: model.MemberFailed}
		k.link, _ = r.links.to(p.id())
		switch m := view.Member(p.id()); {
		case m != nil && m.IsServer() && !m.Key.IsZero():
			if k.status = m.Status; m.Key == p.Key && k.link.up {
				k.profile.Node.Meta = m.Profile.Node.Meta // it may have been reloaded since the handshake
			}
		case k.link.up:
			k.status = model.MemberAlive
		}
		if k.status != model.MemberAway || r.hub.holds(p.id()) {
			k.status = cmp.Or(k.status, model.MemberLeft)
			all = append(all, k)
		}
	}
	slices.SortFunc(all, func(a, b known) int { return cmp.Compare(a.profile.Node.ID, b.profile.Node.ID) })
	return all
}

// dropStrays forgets the servers that met this one, and went before the cluster recorded them.
func (r *roster) dropStrays(view *state.View, now time.Time) {
	strays := make(map[string]time.Time)
	for _, p := range r.peers.all() {
		if _, linked := r.links.to(p.id()); linked || view.Member(p.id()) != nil || r.hub.holds(p.id()) {
			continue
		}
		since := cmp.Or(r.strays[p.id()], now)
		if strays[p.id()] = since; now.Sub(since) > strayAfter {
			r.peers.forget(p.id())
		}
	}
	r.strays = strays
}

// toDial returns every address at which a server that is not linked may be: where
// it last was, where the state and the other servers say it is, and with no
// leader or no company the seeds, whose names are resolved afresh.
func (r *roster) toDial(view *state.View, all []known, hasLeader bool) []link.Address {
	if r.Leaving() {
		return nil
	}
	var targets []string
	settled := map[string]bool{r.id: true} // IDs that need no dialling
	var inUse []link.Address
	for _, k := range all {
		id := k.profile.Node.ID
		switch m := view.Member(id); {
		case k.link.up:
			settled[id], inUse = true, append(inUse, k.link.address)
		case id == r.id, !k.status.InCatalog() && !r.hub.holds(id):
			settled[id] = true
		case m != nil:
			targets = append(targets, k.profile.ClusterAddress(), m.Profile.ClusterAddress())
		default:
			targets = append(targets, k.profile.ClusterAddress())
		}
	}
	for _, k := range all {
		for _, theirs := range k.link.notice.Servers {
			if !settled[theirs.Profile.Node.ID] && theirs.Status == model.MemberAlive {
				targets = append(targets, theirs.Profile.ClusterAddress())
			}
		}
	}
	addresses := clusterAddresses(targets)
	if !hasLeader || len(inUse) == 0 {
		entrances, _ := r.entrances()
		addresses = slices.Concat(addresses, clusterAddresses(r.memory.get().Servers), entrances)
	}
	return slices.DeleteFunc(addresses, func(a link.Address) bool { return slices.Contains(inUse, a) })
}
