// Package autopilot keeps Raft's configuration in line with the servers that
// have joined. A new server starts without a vote and gets one when it has kept
// up for a while; one that left or died is removed.
package autopilot

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/legate-mesh/legate/internal/consensus"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
)

const (
	// The leader looks often while a server is on its way in or out, and
	// otherwise leaves an idle machine in peace.
	busyInterval = 100 * time.Millisecond
	idleInterval = time.Second

	// readmitAfter is how long a live server that an operator removed stays out.
	readmitAfter = time.Minute
)

// Roster is the servers that have joined the cluster.
type Roster interface {
	// Servers returns them all, and a channel that is closed when that changes.
	Servers() ([]model.Server, <-chan struct{})
	// ForceLeave lists a dead server as left.
	ForceLeave(ctx context.Context, id string) error
}

// Pilot is autopilot on one server. It acts only while that server leads.
type Pilot struct {
	node    *consensus.Node
	store   *state.Store
	roster  Roster
	initial model.AutopilotConfig
	log     *slog.Logger

	changing sync.Mutex           // held while Raft's configuration is being changed
	removed  map[string]time.Time // by an operator; guarded by changing

	mu     sync.Mutex
	report Report // at the last look
}

// New returns a Pilot. A new cluster starts with the initial configuration.
func New(node *consensus.Node, store *state.Store, roster Roster, initial model.AutopilotConfig, log *slog.Logger) *Pilot {
	return &Pilot{node: node, store: store, roster: roster, initial: initial, log: log, removed: map[string]time.Time{}}
}

// Establish stores the initial configuration, if the cluster has none.
func (p *Pilot) Establish(ctx context.Context) error {
	p.mu.Lock()
	p.report = Report{} // it is of an earlier term
	p.mu.Unlock()
	if p.store.View().Autopilot() != nil {
		return nil
	}
	_, err := p.node.Apply(ctx, &state.SetAutopilot{Config: p.initial})
	return err
}

// Run steers until ctx ends with the term.
func (p *Pilot) Run(ctx context.Context) {
	var failures map[step]bool
	timer := time.NewTimer(idleInterval)
	defer timer.Stop()
	defer publishUnknown()
	for {
		_, rosterChanged := p.roster.Servers()
		var busy bool
		if failures, busy = p.steer(ctx, failures); busy {
			timer.Reset(busyInterval)
		} else {
			timer.Reset(idleInterval)
		}
		select {
		case <-rosterChanged:
		case <-timer.C:
		case <-ctx.Done():
			return
		}
	}
}

// steer looks once, and makes the changes that are due. It returns the steps
// that failed, so that each is logged once however long it goes on failing.
func (p *Pilot) steer(ctx context.Context, failedBefore map[step]bool) (failed map[step]bool, busy bool) {
	p.changing.Lock()
	defer p.changing.Unlock()
	seen := p.look()
	p.mu.Lock()
	report := assess(seen, p.report)
	p.report = report
	p.mu.Unlock()
	publish(report)

	maps.DeleteFunc(p.removed, func(_ string, at time.Time) bool { return seen.now.Sub(at) > readmitAfter })
	busy = report.count(func(s Standing) bool { return !s.Healthy || !s.Voter && !s.Server.ReadReplica }) > 0
	failed = map[step]bool{}
	for _, next := range plan(seen, report) {
		if _, keptOut := p.removed[next.id]; keptOut && next.action == add {
			continue
		}
		busy = true
		switch err := p.take(ctx, next); {
		case err == nil:
			p.log.Info(string(next.action), "server", next.id)
		case model.IsPassing(err): // the next look tries again
			failed[next] = failedBefore[next]
		default:
			if failed[next] = true; !failedBefore[next] {
				p.log.Warn("autopilot cannot change the servers yet", "server", next.id, "error", err)
			}
		}
	}
	return failed, busy
}

func (p *Pilot) look() sighting {
	seen := sighting{now: time.Now(), leader: p.node.ID(), peers: p.node.Peers(), config: p.initial}
	seen.roster, _ = p.roster.Servers()
	if stored := p.store.View().Autopilot(); stored != nil {
		seen.config = *stored
	}
	return seen
}

func (p *Pilot) take(ctx context.Context, s step) error {
	switch s.action {
	case add:
		return p.node.AddPeer(ctx, s.id)
	case promote:
		return p.node.Promote(ctx, s.id)
	case demote:
		return p.node.Demote(ctx, s.id)
	case removeLeft:
		return p.node.RemovePeer(ctx, s.id)
	case removeDead:
		if err := p.node.RemovePeer(ctx, s.id); err != nil {
			return err
		}
		if err := p.roster.ForceLeave(ctx, s.id); model.KindOf(err) != model.KindNotFound {
			return err
		}
		return nil
	}
	return errors.New("unknown action: " + string(s.action))
}

// Remove takes a server out of Raft at an operator's word. One that is still
// alive is taken in again after a minute, or by the next leader.
func (p *Pilot) Remove(ctx context.Context, id string) error {
	p.changing.Lock()
	defer p.changing.Unlock()
	seen := p.look()
	if err := p.node.RemovePeer(ctx, id); err != nil {
		return err
	}
	for _, server := range seen.roster {
		if server.ID == id && server.Status == model.MemberAlive {
			p.removed[id] = seen.now
		}
	}
	p.log.Info("an operator removed a server", "server", id)
	return nil
}

// Report returns the servers' health as it is now. Only the leader knows it.
func (p *Pilot) Report() Report {
	seen := p.look()
	p.mu.Lock()
	defer p.mu.Unlock()
	return assess(seen, p.report)
}
