//go:build linux

package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/legate-mesh/legate/e2e/harness"
)

const (
	// warmUp is the load that a round has before its first fault, and again after a backup.
	warmUp = 400 * time.Millisecond
	// settleLimit is how long after the faults a promise may take to hold again.
	settleLimit = 30 * time.Second
	// errandLimit outlasts the longest fault and settleLimit.
	errandLimit = time.Minute
)

// A check puts one kind of load on the cluster, and judges what came of it.
type check interface {
	// start begins a round's load.
	start(r *round)
	// plant misbehaves, once the load has ended, in a way that verify must catch.
	plant(r *round)
	// verify returns how many answers it judged, and the broken promise if there is one.
	verify(r *round) (judged int, err error)
}

// A round is load, faults under that load, and the verdicts.
type round struct {
	*cluster
	plan
	seed     uint64
	roles    map[role]*harness.Agent
	backup   *backup       // nil unless the round restores
	patience time.Duration // for what has to hold in the end

	// Each phase ends before the next.
	faulting phase // until the faults begin to end
	loading  phase // until the cluster has recovered
	judging  phase // until the verdicts are in
	errands  errgroup.Group
	// midway is run once both faults have struck.
	midway []func() error
}

// A phase owns goroutines.
type phase struct {
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func (p *phase) begin(ctx context.Context) { p.ctx, p.cancel = context.WithCancel(ctx) }

func (p *phase) end() {
	p.cancel()
	p.running.Wait()
}

func newRound(c *cluster, seed uint64, p plan) *round {
	r := &round{cluster: c, plan: p, seed: seed, roles: c.roles(), patience: settleLimit}
	r.judging.begin(c.t.Context())
	r.loading.begin(r.judging.ctx)
	r.faulting.begin(r.loading.ctx)
	return r
}

func (r *round) close() {
	r.faulting.end()
	r.loading.end()
	r.judging.end()
}

// key returns a name that no other round uses, so that a write which lands late harms none.
func (r *round) key(name string) string { return fmt.Sprintf("round/%d/%s", r.number, name) }

// A step is one turn of a caller. Its name is unique in the run.
type step func(ctx context.Context, name string, random *rand.Rand)

// repeat runs a caller until the phase ends, about once in every period.
func (r *round) repeat(p *phase, caller string, period time.Duration, do step) {
	stream := uint64(r.number)
	for _, b := range []byte(caller) {
		stream = stream*31 + uint64(b)
	}
	random := rand.New(rand.NewPCG(r.seed, stream))
	p.running.Go(func() {
		for turn := 0; p.ctx.Err() == nil; turn++ {
			ctx, cancel := context.WithTimeout(p.ctx, requestLimit)
			do(ctx, fmt.Sprintf("%d.%s.%d", r.number, caller, turn), random)
			cancel()
			sleep(p.ctx, time.Duration(random.Int64N(int64(2*period))))
		}
	})
}

// revokeMidway has a right taken away once both faults have struck. A round that
// restores does it at once, before the backup that would rightly bring the right back.
func (r *round) revokeMidway(revoke func() error) {
	if r.hold == 0 || r.has(restore) {
		harness.Check(r.t, revoke())
		return
	}
	r.midway = append(r.midway, revoke)
}

// strike causes the round's faults and ends them.
func (r *round) strike(done map[kind]int) {
	ctx := r.t.Context()
	if r.has(restore) {
		r.backup = takeBackup(r.cluster)
		sleep(ctx, warmUp)
	}
	in := &injector{round: r, killed: map[*harness.Agent]bool{}, paused: map[*harness.Agent]bool{}, done: done}
	undo := []func(){in.inject(r.faults[0])}
	sleep(ctx, r.gap)
	undo = append(undo, in.inject(r.faults[1]))
	for _, errand := range r.midway {
		r.errands.Go(errand)
	}
	sleep(ctx, r.hold)
	r.faulting.end()
	if r.reversed {
		slices.Reverse(undo)
	}
	undo[0]()
	sleep(ctx, r.gap/2)
	undo[1]()
}

func sleep(ctx context.Context, span time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(span):
	}
}

// settle tries until there is no error, and returns the last one once the limit has passed.
func settle(ctx context.Context, limit time.Duration, try func() error) error {
	deadline := time.Now().Add(limit)
	for {
		late := time.Now().After(deadline)
		err := try()
		if err == nil {
			return nil
		}
		if late || ctx.Err() != nil {
			return fmt.Errorf("after %v: %w", limit, err)
		}
		sleep(ctx, 150*time.Millisecond)
	}
}

// eventually is settle with the round's patience.
func (r *round) eventually(try func() error) error { return settle(r.t.Context(), r.patience, try) }
