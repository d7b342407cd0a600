package autopilot

import "github.com/legate-mesh/legate/internal/telemetry"

var (
	healthyGauge   = telemetry.NewGauge("autopilot.healthy", "On the leader, 1 while every server is healthy.")
	toleranceGauge = telemetry.NewGauge("autopilot.failure_tolerance", "On the leader, how many more voters could fail without an outage.")
)

func publish(report Report) {
	healthy := 0.0
	if report.Healthy() {
		healthy = 1
	}
	healthyGauge.Set(healthy)
	toleranceGauge.Set(float64(report.FailureTolerance()))
}

// publishUnknown keeps a former leader from vouching for the cluster.
func publishUnknown() {
	healthyGauge.Set(0)
	toleranceGauge.Set(0)
}
