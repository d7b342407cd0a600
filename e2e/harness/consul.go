package harness

import "testing"

// Consul starts a real Consul in dev mode, for a test with the interop build tag.
func Consul(t testing.TB, c Config) *Agent {
	t.Helper()
	c.Binary = Tool(t, "consul")
	c.HCL = "ports { serf_wan = -1 }\nlog_level = \"warn\"\n" + c.HCL
	return Dev(t, c)
}
