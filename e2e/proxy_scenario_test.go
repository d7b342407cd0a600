package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
	"github.com/legate-mesh/legate/internal/scenario"
)

// shareTolerance is how many points an instance's share of the answers may be off.
const shareTolerance = 3

func TestProxyScenarios(t *testing.T) {
	t.Parallel()
	for _, s := range scenario.All() {
		t.Run(s.Name, func(t *testing.T) {
			t.Parallel()
			config := harness.Config{}
			if s.DefaultDeny {
				config.HCL = `default_intention_policy = "deny"`
			}
			playScenario(t, harness.Dev(t, config), s)
		})
	}
}

func playScenario(t *testing.T, a *harness.Agent, s scenario.Scenario) {
	writeEntries(t, a, s.Entries...)
	exposedPort := harness.Port(t)
	for i, instance := range s.Instances {
		port := scenarioApp(t, instance, s.Calls[0].TCP)
		a.Sidecar(harness.Workload{Name: instance.Name(), ID: instance.ID, Port: port, Weight: instance.Weight, Amend: func(r *api.AgentServiceRegistration) {
			r.Meta = instance.Meta
			if i == 0 {
				paths := slices.Clone(s.Expose.Paths)
				for j := range paths {
					paths[j].ListenerPort, paths[j].LocalPathPort = exposedPort, port
				}
				r.Connect.SidecarService.Proxy.Expose.Paths = paths
				r.Connect.SidecarService.Proxy.Config = s.ProxyConfig
			}
		}})
		if instance.Status != "" {
			a.Put("/v1/agent/check/register", fmt.Sprintf(`{"Name":"own","ServiceID":"%s-sidecar-proxy","TTL":"1h","Status":%q}`, instance.ID, instance.Status)).Want(http.StatusOK)
		}
	}
	web := a.Sidecar(harness.Workload{Name: scenario.Caller, Upstreams: []string{scenario.Callee}, Amend: func(r *api.AgentServiceRegistration) {
		r.Connect.SidecarService.Proxy.Upstreams[0].Config = s.UpstreamConfig
	}})
	throughMesh, fromOutside := newHTTPCaller(t, web.Upstream[scenario.Callee]), newHTTPCaller(t, harness.Loopback(exposedPort))
	for _, call := range s.Calls {
		caller := throughMesh
		if call.Exposed {
			caller = fromOutside
		}
		if err := playCall(caller, call); err != nil {
			t.Errorf("%s %s %v: %v", call.Method, call.Path, call.Header, err)
		}
	}
}

func scenarioApp(t *testing.T, instance scenario.Instance, tcp bool) (port int) {
	switch {
	case instance.Dead:
		return harness.Port(t)
	case tcp:
		return harness.Echo(t, instance.ID)
	default:
		return serveHTTP(t, mirrorApp(instance.ID, cmp.Or(instance.Answers, http.StatusOK)))
	}
}

func playCall(caller httpCaller, call scenario.Call) error {
	for range call.Ignore {
		_, _ = callOnce(caller, call)
	}
	times, answers := max(call.Times, 1), map[string]int{}
	for range times {
		id, err := callOnce(caller, call)
		if err != nil {
			return err
		}
		answers[id]++
	}
	if call.Want.Sticky && len(answers) != 1 {
		return fmt.Errorf("the answers came from %v, want one instance", answers)
	}
	for id, share := range call.Want.From {
		if off := answers[id]*100/times - share; max(off, -off) > shareTolerance {
			return fmt.Errorf("the answers came from %v, want the shares %v", answers, call.Want.From)
		}
	}
	return nil
}

// callOnce returns the instance that answered.
func callOnce(caller httpCaller, call scenario.Call) (id string, err error) {
	if call.TCP {
		return harness.CallEcho(caller.address)
	}
	got, err := caller.send(cmp.Or(call.Method, http.MethodGet), cmp.Or(call.Path, "/"), call.Body, call.Header)
	want := call.Want
	switch {
	case err != nil:
		return "", err
	case got.Status != cmp.Or(want.Status, http.StatusOK):
		return "", fmt.Errorf("status %d from %q", got.Status, got.Saw.ID)
	case want.Path != "" && got.Saw.Path != want.Path:
		return "", fmt.Errorf("the application saw %q, want %q", got.Saw.Path, want.Path)
	case got.Status == http.StatusOK && got.Saw.Body != call.Body:
		return "", fmt.Errorf("the application read the body %q", got.Saw.Body)
	}
	return got.Saw.ID, cmp.Or(hasHeaders(got.Saw.Header, want.Header), hasHeaders(got.Header, want.ResponseHeader))
}

func hasHeaders(header http.Header, want map[string]string) error {
	for name, value := range want {
		if got := strings.Join(header[name], ","); got != value {
			return fmt.Errorf("the header %s is %q, want %q", name, got, value)
		}
	}
	return nil
}
