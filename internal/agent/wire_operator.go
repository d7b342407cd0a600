package agent

import (
	"cmp"
	"context"

	"github.com/legate-mesh/legate/internal/autopilot"
	"github.com/legate-mesh/legate/internal/httpapi"
	"github.com/legate-mesh/legate/internal/leader"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops/operator"
	"github.com/legate-mesh/legate/internal/snapshot"
	"github.com/legate-mesh/legate/internal/telemetry"
)

func (w *wiring) wireOperator(context.Context) error {
	var o *operator.Operator
	if w.Config.Server {
		o = &operator.Operator{Node: w.raft, Store: w.store, Roster: w.roster, Pilot: w.wireAutopilot()}
		w.wireSnapshotSchedule()
	}
	w.operator = o
	w.addRoutes(httpapi.OperatorRoutes(o, w.Config.Datacenter))
	return nil
}

func (w *wiring) wireAutopilot() *autopilot.Pilot {
	given := w.Config.Autopilot
	pilot := autopilot.New(w.raft, w.store, w.roster, model.AutopilotConfig{
		CleanupDeadServers:      given.CleanupDeadServers,
		LastContactThreshold:    model.Duration(given.LastContactThreshold),
		MaxTrailingLogs:         given.MaxTrailingLogs,
		MinQuorum:               given.MinQuorum,
		ServerStabilizationTime: model.Duration(given.ServerStabilizationTime),
	}, telemetry.Named(w.Logger, "autopilot"))
	w.duties = append(w.duties, leader.Duty{Name: "autopilot", Establish: pilot.Establish, Run: pilot.Run})
	return pilot
}

func (w *wiring) wireSnapshotSchedule() {
	given := w.Config.Snapshot
	schedule := snapshot.Schedule{
		Dir: cmp.Or(given.Path, w.dir.Path("backups")), Interval: given.Interval, Retain: given.Retain,
		Take: w.raft.CurrentSnapshot, Logger: telemetry.Named(w.Logger, "snapshot"),
	}
	switch {
	case given.Interval == 0:
	case schedule.Dir == "":
		w.Logger.Warn("no snapshots are saved, because a -dev agent has no data directory; set snapshot.path")
	default:
		w.run("snapshots", func(ctx context.Context) error {
			schedule.Run(ctx)
			return nil
		})
	}
}
