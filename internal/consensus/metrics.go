package consensus

import "github.com/legate-mesh/legate/internal/telemetry"

// The names are Consul's, for the dashboards and alerts that read them.
var (
	appliedCount  = telemetry.NewCounter("raft.apply", "Writes that this server committed as the leader.")
	commitTime    = telemetry.NewTimer("raft.commitTime", "Time from a write's submission until it was committed and applied.")
	electedCount  = telemetry.NewCounter("raft.state.leader", "Times that this server became the leader.")
	isLeaderGauge = telemetry.NewGauge("server.isLeader", "1 while this server is the leader.")
	snapshotTime  = telemetry.NewTimer("raft.snapshot.takeSnapshot", "Time to compact the log into a snapshot.")
)
