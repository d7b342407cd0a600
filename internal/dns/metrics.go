package dns

import "github.com/legate-mesh/legate/internal/telemetry"

var (
	queries  = telemetry.NewCounter("dns.queries", "DNS queries that this agent answered.")
	failures = telemetry.NewCounter("dns.failures", "DNS queries that this agent answered with SERVFAIL.")
)
