package members

import "github.com/legate-mesh/legate/internal/telemetry"

var (
	linksHeld    = telemetry.NewGauge("link.held", "Links that other agents hold to this server.")
	linksRefused = telemetry.NewCounter("link.refused", "Agents that this server refused for good.")
	linksLost    = telemetry.NewCounter("link.lost", "Times that this client lost its link.")
	nodesFailed  = telemetry.NewCounter("members.failed", "Nodes that this server marked as failed while it led.")
)
