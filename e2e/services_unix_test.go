//go:build unix

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
)

func TestFullDiskFailsARegistrationAndKeepsTheRest(t *testing.T) {
	t.Parallel()
	// No file of this client may grow past 1,024 blocks.
	a := harness.New(t, harness.Config{Wrap: []string{"sh", "-c", `ulimit -f 1024 && exec "$@"`, "sh"}}).Start()
	a.Put(registerServicePath, `{"Name":"web","Check":{"CheckID":"ttl","TTL":"1h"}}`).Want(200)
	kept := 1
	for ; kept < 20; kept++ {
		response := a.Put(registerServicePath, fmt.Sprintf(`{"Name":"big-%d","Tags":[%q]}`, kept, strings.Repeat("x", 100<<10)))
		if response.Status != 200 {
			response.Want(500, "data directory")
			break
		}
	}
	a.Put("/v1/agent/check/pass/ttl", "").Want(200)
	a.Get("/v1/agent/health/service/id/web").Want(200)

	for _, when := range []string{"before", "after"} {
		if services := harness.Decode[map[string]api.AgentService](a.Get("/v1/agent/services")); len(services) != kept || kept == 20 {
			t.Fatalf("%s a restart the agent has %d services, and acknowledged %d of 20", when, len(services), kept)
		}
		a.Kill()
		a.Wrap = nil
		a.Start()
	}
}
