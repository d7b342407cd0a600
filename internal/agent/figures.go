package agent

import (
	"math"
	"strconv"
	"time"

	"github.com/shirou/gopsutil/v4/disk"

	"github.com/legate-mesh/legate/internal/consensus"
	"github.com/legate-mesh/legate/internal/httpapi"
	"github.com/legate-mesh/legate/internal/local"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops/operator"
	"github.com/legate-mesh/legate/internal/relay"
	"github.com/legate-mesh/legate/internal/state"
	"github.com/legate-mesh/legate/internal/telemetry"
	"github.com/legate-mesh/legate/internal/tlsconf"
)

// figures reads the parts' numbers when somebody asks, for `legate info` and for gauges.
type figures struct {
	tracker *relay.Tracker
	local   *local.State
	dataDir string
	tls     *tlsconf.Set

	// These are nil on a client.
	store    *state.Store
	raft     *consensus.Node
	operator *operator.Operator
}

func (w *wiring) figures() figures {
	return figures{tracker: w.relay.Tracker, local: w.local, dataDir: w.Config.DataDir, tls: w.tls, store: w.store, raft: w.raft, operator: w.operator}
}

func (f figures) addStats(stats httpapi.Stats) {
	stats["agent"] = map[string]string{"services": strconv.Itoa(len(f.local.Services())), "checks": strconv.Itoa(len(f.local.Checks()))}
	position, _ := f.tracker.Position()
	if !position.Server {
		stats["consul"]["known_servers"] = strconv.Itoa(oneIf(position.Next != ""))
		return
	}
	stats["consul"]["leader"], stats["consul"]["leader_addr"] = strconv.FormatBool(position.Leading()), f.operator.Leader()
	stats["raft"] = f.raft.Stats()
	alive, failed, left := f.members(model.MemberAlive), f.members(model.MemberFailed), f.members(model.MemberLeft)
	stats["serf_lan"] = map[string]string{"members": strconv.Itoa(alive + failed + left), "failed": strconv.Itoa(failed), "left": strconv.Itoa(left)}
}

// track makes the figures gauges, until stop is called.
func (f figures) track() (stop func()) {
	var stops []func()
	gauge := func(name, help string, read func() float64) {
		// Once stopped, a gauge is left out of reports; it does not fall to zero.
		g := telemetry.NewGauge(name, help)
		g.Set(math.NaN())
		stops = append(stops, g.Track(read))
	}
	count := func(name, help string, read func() int) { gauge(name, help, func() float64 { return float64(read()) }) }

	count("agent.leader_known", "1 while this agent has a way to a leader.", func() int {
		position, _ := f.tracker.Position()
		return oneIf(position.KnownLeader())
	})
	count("agent.services", "Services that are registered with this agent.", func() int { return len(f.local.Services()) })
	count("agent.checks", "Checks that are registered with this agent.", func() int { return len(f.local.Checks()) })
	gauge("agent.tls.cert.expiry", "Seconds until the first of this agent's TLS certificates expires.", f.certificateLife)
	gauge("agent.data_dir.free_bytes", "Free space on the disk of the data directory.", f.freeSpace)
	if f.store != nil {
		count("members.alive", "Agents that are alive.", func() int { return f.members(model.MemberAlive) })
		count("members.unreachable", "Agents that are listed as failed.", func() int { return f.members(model.MemberFailed) })
		count("state.nodes", "Nodes in the catalog.", func() int { return len(f.store.View().Nodes()) })
	}
	return func() {
		for _, stop := range stops {
			stop()
		}
	}
}

func (f figures) members(status model.MemberStatus) (n int) {
	for _, member := range f.store.View().Members() {
		n += oneIf(member.Status == status)
	}
	return n
}

func (f figures) certificateLife() float64 {
	if expiry := f.tls.FirstExpiry(); !expiry.IsZero() {
		return time.Until(expiry).Seconds()
	}
	return math.NaN()
}

func (f figures) freeSpace() float64 {
	if usage, err := disk.Usage(f.dataDir); err == nil { // under -dev there is no such path
		return float64(usage.Free)
	}
	return math.NaN()
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
