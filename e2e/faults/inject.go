//go:build linux

package faults

import (
	"errors"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"syscall"

	"github.com/legate-mesh/legate/e2e/harness"
)

// injector causes a round's faults. The second may find its target dead or paused by the first.
type injector struct {
	*round
	killed, paused map[*harness.Agent]bool
	done           map[kind]int // faults that took effect, over the whole run
}

// inject causes a fault, and returns what ends it.
func (in *injector) inject(f fault) (undo func()) {
	target, random := in.roles[f.target], rand.New(rand.NewPCG(f.detail, 0))
	undo = func() {}
	switch f.kind {
	case kill:
		undo = in.kill(target)
	case killAll:
		undo = in.kill(in.Servers...)
	case tearLog:
		undo = in.kill(target)
		// A full disk takes no torn write either.
		err := tear(target.DataDir, random)
		if errors.Is(err, errSealed) || errors.Is(err, syscall.ENOSPC) {
			return undo
		}
		harness.Check(in.t, err)
	case stop, pause:
		if in.killed[target] || in.paused[target] {
			return undo
		}
		if f.kind == stop {
			undo = in.stop(target)
		} else {
			undo = in.pause(target)
		}
	case isolate, deafen, cutPair:
		undo = in.network.drop(in.routes(f.kind, target, random))
	case fillDisk:
		undo = fill(in.t, target)
	case restore:
		in.errands.Go(func() error { return in.backup.restore(in.t.Context(), target) })
	case rotateRoot:
		in.insist(target, http.MethodPut, "/v1/connect/ca/configuration", `{"Provider":"consul","Config":{"Rotate":true,"LeafCertTTL":"1m"}}`)
	case rotateLead:
		in.insist(target, http.MethodPost, "/v1/operator/raft/transfer-leader", "")
	}
	in.done[f.kind]++
	return undo
}

func (in *injector) kill(victims ...*harness.Agent) (undo func()) {
	victims = slices.DeleteFunc(slices.Clone(victims), func(a *harness.Agent) bool { return in.killed[a] })
	for _, a := range victims {
		in.requireRunning(a)
		a.Signal(os.Kill)
	}
	for _, a := range victims {
		a.Wait()
		in.killed[a], in.paused[a] = true, false
	}
	return func() {
		for _, a := range victims {
			a.Launch()
		}
	}
}

func (in *injector) stop(a *harness.Agent) (undo func()) {
	in.requireRunning(a)
	if status := a.Stop(); status != 0 {
		in.t.Fatalf("%s exited with %d on SIGTERM", a.Name, status)
	}
	in.killed[a] = true
	return func() { a.Launch() }
}

func (in *injector) pause(a *harness.Agent) (undo func()) {
	in.requireRunning(a)
	a.Pause()
	in.paused[a] = true
	return func() {
		if in.paused[a] {
			a.Resume()
		}
	}
}

func (in *injector) requireRunning(a *harness.Agent) {
	if !a.Running() {
		in.t.Fatalf("%s exited by itself", a.Name)
	}
}

// routes returns what a partition drops: all to and from the target, all to
// it, or all between it and one server.
func (in *injector) routes(k kind, target *harness.Agent, random *rand.Rand) []route {
	var others []*harness.Agent
	for _, r := range []role{leader, follower1, follower2, client1, client2} {
		if in.roles[r] != target {
			others = append(others, in.roles[r])
		}
	}
	if k == cutPair {
		others = others[random.IntN(2):][:1]
	}
	var routes []route
	for _, other := range others {
		routes = append(routes, route{from: other, to: target})
		if k != deafen {
			routes = append(routes, route{from: target, to: other})
		}
	}
	return routes
}

// insist sends an operator's request until it works, which may be after the other fault has ended.
func (in *injector) insist(a *harness.Agent, method, path, body string) {
	in.errands.Go(func() error {
		return settle(in.t.Context(), errandLimit, func() error {
			_, err := in.ask(a, method, path, body)
			return err
		})
	})
}
