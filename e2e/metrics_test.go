package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/legate-mesh/legate/e2e/harness"
)

// metricsServer starts a durable server with a certificate, which has every metric.
func metricsServer(t *testing.T) *harness.Agent {
	t.Helper()
	agent := harness.Server(t, harness.Config{HCL: fmt.Sprintf(
		`tls { https { cert_file = "%[1]s/dc1-server-consul-0.pem" key_file = "%[1]s/dc1-server-consul-0-key.pem" } }`, tlsMakeFiles(t))})
	agent.Put("/v1/kv/k", "v").Want(200)
	return agent
}

func TestEveryMetricThatIsNamedExists(t *testing.T) {
	t.Parallel()
	scrape := metricsServer(t).Get("/v1/agent/metrics", "Accept: text/plain;version=0.0.4").Want(200).Body
	for _, file := range []string{"deploy/monitoring/alerts.yml", "deploy/monitoring/dashboard.json", "docs/metrics.md"} {
		text, err := os.ReadFile(filepath.Join(harness.Root(t), file))
		harness.Check(t, err)
		names := regexp.MustCompile(`\bconsul_\w+`).FindAllString(string(text), -1)
		if len(names) == 0 {
			t.Errorf("%s names no metric", file)
		}
		for _, name := range names {
			if !regexp.MustCompile(`(?m)^(# TYPE )?` + name + `[ {]`).MatchString(scrape) {
				t.Errorf("%s names %s, which the agent does not have", file, name)
			}
		}
	}
}
