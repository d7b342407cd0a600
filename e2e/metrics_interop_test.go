//go:build interop

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/legate-mesh/legate/e2e/harness"
)

func TestInteropPrometheusRunsTheAlertsAndTheDashboard(t *testing.T) {
	t.Parallel()
	agent, monitoring := metricsServer(t), filepath.Join(harness.Root(t), "deploy", "monitoring")
	config := harness.WriteFile(t, "prometheus.yml", fmt.Sprintf(`
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs:
  - {job_name: legate, metrics_path: /v1/agent/metrics, static_configs: [{targets: [%q]}]}
`, filepath.Join(monitoring, "alerts.yml"), agent.HTTPAddr()))
	address := harness.Loopback(harness.Port(t))
	harness.Start(t, harness.Command{Path: harness.Tool(t, "prometheus"), Args: []string{
		"--config.file=" + config, "--web.listen-address=" + address, "--storage.tsdb.path=" + t.TempDir(),
	}}).WaitListening(address)
	ask := func(path, want string) error {
		response, err := http.Get("http://" + address + "/api/v1/" + path) //nolint:noctx // the process ends with the test
		if err != nil {
			return err
		}
		defer func() { _ = response.Body.Close() }()
		if body, err := io.ReadAll(response.Body); err != nil || !strings.Contains(string(body), want) {
			return fmt.Errorf("%s gave %.500s, %w; want %s", path, body, err, want)
		}
		return nil
	}
	harness.Eventually(t, "a scrape", func() error { return ask("query?query=consul_server_isLeader", `"1"]`) })
	harness.Eventually(t, "the rules to run", func() error { return ask("rules", `"health":"ok"`) })
	if ask("rules", `"health":"err"`) == nil {
		t.Error("a rule fails to evaluate")
	}

	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	data, err := os.ReadFile(filepath.Join(monitoring, "dashboard.json"))
	harness.Check(t, err)
	harness.Check(t, json.Unmarshal(data, &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			expression := strings.NewReplacer("$job", ".*", "$instance", ".*").Replace(target.Expr)
			harness.Check(t, ask("query?query="+url.QueryEscape(expression), `"status":"success"`))
		}
	}
}
