//go:build bench

package bench

import (
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/legate-mesh/legate/e2e/harness"
)

var (
	rounds   = flag.Int("rounds", 3, "how often each product runs each workload; the median counts")
	profiles = flag.String("profiles", "", "save Legate's profiles in this `directory`")
	span     = flag.Duration("span", 3*time.Second, "how long a workload repeats its request")
)

func TestMain(m *testing.M) {
	if address := os.Getenv(writerVariable); address != "" {
		log.Fatal(writeForEver(address))
	}
	harness.Main(m)
}

// figure is one thing that a workload measures.
type figure struct {
	name   string
	unit   string
	isRate bool    // more is better
	goal   float64 // how many times better than Consul Legate should be, if there is a goal
}

// workload returns one value for each of its figures.
type workload struct {
	name    string
	figures []figure
	run     func(*testing.T, product) []float64

	// A third program may do the same job beside them.
	peer    string
	runPeer func(*testing.T) []float64
}

var workloads = []workload{
	{name: "health", run: healthRead, figures: []figure{{"CPU for a health read", "µs", false, 20}}},
	{name: "watchers", run: fanOut, figures: []figure{
		{"one change to 1,000 watchers: CPU", "ms", false, 15}, {"the same: time to the last", "ms", false, 15},
	}},
	{name: "client-watchers", run: fanOutThroughClient, figures: []figure{{"the same through a client, 250 tokens: CPU", "ms", false, 30}}},
	{name: "catalog", run: catalogWrite, figures: []figure{{"CPU for a catalog write beside 1,000 watchers", "µs", false, 3}}},
	{name: "kv", run: kvPuts, peer: "etcd", runPeer: etcdPuts, figures: []figure{{"KV puts on three servers", "/s", true, 3}}},
	{name: "register", run: registrations, figures: []figure{{"registrations on a client", "/s", true, 5}}},
	{name: "dns", run: dnsQueries, figures: []figure{{"CPU for a DNS query, A", "µs", false, 4}, {"CPU for a DNS query, SRV", "µs", false, 4}}},
	{name: "leaf", run: newLeaves, figures: []figure{{"CPU for a new leaf", "µs", false, 4}}},
	{name: "authorize", run: authorize, figures: []figure{{"CPU for authorize on a client", "µs", false, 3}}},
	{name: "proxy", run: sidecars, peer: "HAProxy", runPeer: haproxies, figures: []figure{
		{"new connections through two sidecars", "/s", true, 3}, {"their CPU for a MiB", "µs", false, 1.15},
		{"a round trip through them", "µs", false, 1}, {"their memory with 2,000 idle connections", "MB", false, 3},
		{"the same 5 s later", "MB", false, 3},
	}},
	{name: "memory", run: serverMemory, figures: []figure{
		{"a server's memory with 20,000 instances", "MB", false, 4}, {"the same 5 s later", "MB", false, 4},
	}},
	{name: "start", run: firstWrite, figures: []figure{{"from start to the first write", "ms", false, 10}}},
	{name: "failover", run: failover, figures: []figure{{"from the leader's death to the next write", "ms", false, 3}}},
	{name: "silence", run: failoverFromSilence, figures: []figure{{"the same if it falls silent", "ms", false, 0}}},
}

// samples holds each round's values, by program.
type samples map[string][][]float64

func (s samples) median(program string, figure int) float64 {
	var values []float64
	for _, round := range s[program] {
		values = append(values, round[figure])
	}
	return median(values)
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func TestCompare(t *testing.T) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "Workload\tConsul\tLegate\tRatio\tGoal\tBeside them")
	for _, w := range workloads {
		taken := samples{}
		if t.Run(w.name, func(t *testing.T) { w.measure(t, taken) }) && len(taken) > 0 {
			w.report(table, taken)
		}
	}
	harness.Check(t, table.Flush())
}

// measure gives each program its turn in each round, with processes of its own.
func (w workload) measure(t *testing.T, taken samples) {
	turn := func(program string, run func(*testing.T) []float64) {
		t.Run(program, func(t *testing.T) {
			taken[program] = append(taken[program], run(t))
			fmt.Fprintf(os.Stderr, "%s: %.1f\n", t.Name(), taken[program][len(taken[program])-1])
		})
	}
	order := []product{consul, legate}
	for range *rounds {
		slices.Reverse(order)
		for _, p := range order {
			turn(string(p), func(t *testing.T) []float64 { return w.run(t, p) })
		}
		if w.peer != "" {
			turn(w.peer, w.runPeer)
		}
	}
}

func (w workload) report(table *tabwriter.Writer, taken samples) {
	if len(taken[string(legate)]) == 0 || len(taken[string(consul)]) == 0 {
		return // the command line chose one of them
	}
	for i, f := range w.figures {
		ours, theirs := taken.median(string(legate), i), taken.median(string(consul), i)
		ratio, verdict, beside := theirs/ours, fmt.Sprintf("%g× met", f.goal), ""
		if f.isRate {
			ratio = ours / theirs
		}
		if f.goal == 0 {
			verdict = ""
		} else if ratio < f.goal {
			verdict = fmt.Sprintf("%g× missed", f.goal)
		}
		if len(taken[w.peer]) > 0 {
			beside = fmt.Sprintf("%s: %.0f %s", w.peer, taken.median(w.peer, i), f.unit)
		}
		fmt.Fprintf(table, "%s\t%.0f %s\t%.0f %s\t%.2f×\t%s\t%s\n", f.name, theirs, f.unit, ours, f.unit, ratio, verdict, beside)
	}
}
