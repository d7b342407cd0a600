//go:build linux

// Package faults runs a real cluster under a seeded schedule of faults, and
// checks what Legate promises. docs/reliability.md describes both.
package faults

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/legate-mesh/legate/e2e/harness"
)

// plantedPatience is short, since a planted fault never mends.
const plantedPatience = time.Second

// Options chooses a run.
type Options struct {
	Seed uint64
	// From is the first round; those before it are left out.
	From int
	// Duration is how long new rounds begin. At zero, every kind of fault strikes once.
	Duration time.Duration
	// Logs is a directory for the agents' logs. Without one, a failed run shows their ends.
	Logs string
}

// A Trial is a running cluster and its checks.
type Trial struct {
	*cluster
	options Options
	checks  map[string]check
	judged  map[string]int
	struck  map[kind]int
	rounds  int // the number of the latest
}

// recoveryCheck comes before the others, which need a cluster that answers.
const recoveryCheck = "recovery"

// Isolated starts a cluster in namespaces of the test's own, and gives it to body.
func Isolated(t *testing.T, options Options, body func(*testing.T, *Trial)) {
	harness.IsolatedFor(t, options.Duration+5*time.Minute, func(t *testing.T) {
		c := startCluster(t)
		trial := &Trial{cluster: c, options: options, judged: map[string]int{}, struck: map[kind]int{}}
		defer trial.keepLogs()
		c.Start()
		harness.Check(t, settle(t.Context(), settleLimit, c.whole))
		trial.checks = map[string]check{
			recoveryCheck: recovery{},
			"kv":          &registers{},
			"locks":       newLocks(c),
			"writes":      &ledger{expected: map[string]bool{}},
			"watches":     &watches{},
			"tokens":      newTokens(c),
			"mesh":        newMesh(c),
		}
		body(t, trial)
	})
}

// Checks returns the names of the checks.
func (tr *Trial) Checks() []string { return slices.Sorted(maps.Keys(tr.checks)) }

// Run follows the schedule, and fails the test at the first round with a violation.
func (tr *Trial) Run() {
	began, played := time.Now(), 0
	for p := range schedule(tr.options.Seed) {
		if p.number < tr.options.From {
			continue
		}
		if tr.options.Duration == 0 && played == deckRounds || tr.options.Duration > 0 && time.Since(began) >= tr.options.Duration {
			break
		}
		played++
		tr.require(p)
	}
	tr.say("no violation in %d rounds and %v with seed %d", played, time.Since(began).Round(time.Second), tr.options.Seed)
	tr.say("faults: %s", tally(tr.struck))
	tr.say("answers judged: %s", tally(tr.judged))
	for _, name := range tr.Checks() {
		if tr.judged[name] == 0 {
			tr.t.Errorf("the check of %s judged nothing", name)
		}
	}
}

// require plays a round, and ends the test if anything in it fails.
func (tr *Trial) require(p plan) {
	tr.say("round %d: %v", p.number, p)
	// A fault can end the test too, as when it finds its target dead.
	defer func() {
		if tr.t.Failed() {
			tr.say("to replay it: scripts/faults -seed=%d -from=%d", tr.options.Seed, p.number)
		}
	}()
	for name, err := range tr.play(p, nil) {
		tr.t.Errorf("VIOLATION of %s: %v", name, err)
	}
	if tr.t.Failed() {
		tr.t.FailNow()
	}
}

// Plant plays a round whose only faults are those planted for the named
// checks, and returns each check's violation. The cluster is of no use afterwards.
func (tr *Trial) Plant(names ...string) map[string]error {
	for _, name := range names {
		if tr.checks[name] == nil {
			tr.t.Fatalf("there is no check %q; there are %s", name, strings.Join(tr.Checks(), ", "))
		}
	}
	return tr.play(plan{number: tr.rounds + 1}, names)
}

func (tr *Trial) play(p plan, planted []string) map[string]error {
	tr.rounds = p.number
	r := newRound(tr.cluster, tr.options.Seed, p)
	defer r.close()
	for _, name := range tr.Checks() {
		tr.checks[name].start(r)
	}
	sleep(tr.t.Context(), warmUp)
	if planted == nil {
		r.strike(tr.struck)
	}
	violations := map[string]error{}
	judge := func(name string) {
		r.patience = settleLimit
		if slices.Contains(planted, name) {
			tr.checks[name].plant(r)
			r.patience = plantedPatience
		}
		judged, err := tr.checks[name].verify(r)
		tr.judged[name] += judged
		if err != nil {
			violations[name] = err
		}
	}
	order := slices.DeleteFunc(tr.Checks(), func(name string) bool { return name == recoveryCheck })
	if planted != nil {
		// Its planted fault would upset the others.
		order = append(order, recoveryCheck)
	} else if judge(recoveryCheck); len(violations) > 0 {
		return violations
	}
	r.loading.end()
	for _, name := range order {
		judge(name)
	}
	return violations
}

func (tr *Trial) say(format string, args ...any) {
	fmt.Fprintln(tr.t.Output(), time.Now().Format("15:04:05.000"), fmt.Sprintf(format, args...))
}

func (tr *Trial) keepLogs() {
	if tr.options.Logs != "" {
		tr.saveLogs(tr.options.Logs)
		return
	}
	for _, a := range tr.Agents() {
		if tr.t.Failed() && a.Process != nil {
			log := a.WholeLog()
			tr.t.Logf("the end of the log of %s:\n%s", a.Name, log[max(0, len(log)-6000):])
		}
	}
}

func tally[K ~string](counts map[K]int) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(name, " ", counts[name]))
	}
	return strings.Join(parts, ", ")
}
