package members

import (
	"context"
	"slices"
	"time"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
	"github.com/legate-mesh/legate/internal/telemetry"
)

const (
	sweepInterval = 250 * time.Millisecond
	// Looking for members that were deleted from the catalog costs more than judging them.
	repairEvery = 4
	// A node that was changed through the catalog is put back later, as Consul's agents would.
	revertEvery = 240
	statusBatch = 256 // members in one command
)

// Run turns the servers' reports into changes of status until the term ends.
func (r *Registrar) Run(ctx context.Context) {
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	var trouble telemetry.Trouble
	for round := 1; ; {
		changed := r.peersChanged.next()
		err := r.recordServers(ctx)
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-ticker.C:
			if failure := r.sweep(ctx, round); failure != nil {
				err = failure
			}
			round++
		}
		if !model.IsPassing(err) && ctx.Err() == nil && trouble.Changed(err) && err != nil {
			r.node.log.Warn("cannot update the record of members; trying again quietly", "error", err)
		}
	}
}

// recordServers records the linked servers that are new, or back after leaving.
// They cannot ask for it: until Raft has them, they do not know the leader.
func (r *Registrar) recordServers(ctx context.Context) (failure error) {
	for _, p := range r.peers.all() {
		view := r.store.View()
		m := view.Member(p.id())
		if l, linked := r.links.to(p.id()); !linked || l.leaving || p.expelled(view) ||
			m != nil && m.Key == p.Key && m.IsServer() && m.Status.InCatalog() {
			continue
		}
		var err error
		if p.Replaced {
			err = r.raft.RemovePeer(ctx, p.id())
		}
		if err == nil {
			_, err = r.admit(ctx, &state.Admit{Profile: p.Profile, Key: p.Key, Proof: p.Proof})
		}
		if err != nil {
			failure = err
		}
	}
	return failure
}

func (r *Registrar) sweep(ctx context.Context, round int) error {
	view, now := r.store.View(), time.Now()
	r.attendance.advance(now)
	r.attendance.note(r.node.self.Identity.Key(), now)
	moves := make(map[model.MemberStatus][]*model.Member)
	for _, m := range view.Members() {
		status := r.attendance.judge(m, now, r.node.cfg.ReconnectTimeout)
		repair := status == model.MemberAlive &&
			(round%repairEvery == 0 && !view.Published(m) || round%revertEvery == 0 && !view.PublishedExactly(m))
		if status != m.Status || repair {
			moves[status] = append(moves[status], m)
		}
	}
	for _, status := range []model.MemberStatus{model.MemberAlive, model.MemberFailed, model.MemberAway} {
		for batch := range slices.Chunk(moves[status], statusBatch) {
			if err := r.move(ctx, batch, status); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *Registrar) move(ctx context.Context, members []*model.Member, status model.MemberStatus) error {
	command := &state.SetMemberStatus{Status: status}
	for _, m := range members {
		command.IDs = append(command.IDs, m.ID())
	}
	if _, err := r.raft.Apply(ctx, command); err != nil {
		return err
	}
	for _, m := range members {
		switch status {
		case m.Status:
		case model.MemberFailed:
			nodesFailed.Inc()
			r.node.log.Warn("a node has failed", "node", m.Name())
		case model.MemberAlive:
			r.node.log.Info("a node is back", "node", m.Name())
		default:
			r.node.log.Info("a node has been gone for reconnect_timeout, and is no longer listed", "node", m.Name())
		}
	}
	return nil
}
