package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
)

// checkGoes is a check that a health check has a status, by way of an exposed port or not.
func checkGoes(a *harness.Agent, id, status string, exposed bool) func() error {
	return func() error {
		checks, err := a.API().Agent().Checks()
		if err == nil && (checks[id].Status != status || (checks[id].ExposedPort != 0) != exposed) {
			err = fmt.Errorf("the check is %+v", checks[id])
		}
		return err
	}
}

func TestProxyExposesItsServicesChecks(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		check   func(t *testing.T) api.AgentServiceCheck
		central bool
	}{
		"HTTP by its registration": {check: func(t *testing.T) api.AgentServiceCheck {
			return api.AgentServiceCheck{HTTP: "http://" + harness.Loopback(serveHTTP(t, mirrorApp("api", http.StatusOK))) + "/health?full"}
		}},
		"gRPC by a config entry": {central: true, check: func(t *testing.T) api.AgentServiceCheck {
			port, _ := serveGRPCHealth(t)
			return api.AgentServiceCheck{GRPC: harness.Loopback(port)}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			port := harness.Port(t)
			a := harness.Dev(t, harness.Config{HCL: fmt.Sprintf("ports { expose_min_port = %d, expose_max_port = %[1]d }", port)})
			check := tt.check(t)
			check.CheckID, check.Interval = "own", "100ms"
			sidecar := a.Sidecar(harness.Workload{Name: "api", Amend: func(r *api.AgentServiceRegistration) { r.Check = &check }})
			expose := func(on bool) {
				if tt.central {
					a.Put("/v1/config", fmt.Sprintf(`{"Kind":"service-defaults","Name":"api","Expose":{"Checks":%v}}`, on)).Want(http.StatusOK)
					return
				}
				sidecar.Registration.Connect.SidecarService.Proxy.Expose.Checks = on
				harness.Check(t, a.API().Agent().ServiceRegister(sidecar.Registration))
			}

			expose(true)
			sidecar.WaitListening(harness.Loopback(port))
			harness.Eventually(t, "the catalog to show the port", func() error {
				return a.Get("/v1/health/checks/api").Is(http.StatusOK, fmt.Sprintf(`"ExposedPort":%d`, port))
			})
			second := api.AgentCheckRegistration{ID: "second", Name: "second", ServiceID: "api", AgentServiceCheck: check}
			second.CheckID = ""
			harness.Check(t, a.API().Agent().CheckRegister(&second))
			harness.Eventually(t, "a check with no port left to go straight", checkGoes(a, "second", api.HealthPassing, false))
			harness.Check(t, newHTTPCaller(t, harness.Loopback(port)).gets("/other", http.StatusNotFound, "")())
			sidecar.Kill()
			harness.Eventually(t, "the check to depend on the proxy", checkGoes(a, "own", api.HealthCritical, true))
			a.Spawn("connect", "proxy", "-sidecar-for", "api")
			harness.Eventually(t, "the check to pass through the proxy", checkGoes(a, "own", api.HealthPassing, true))

			expose(false)
			portCloses(t, harness.Loopback(port))
			harness.Eventually(t, "the check to go straight again", checkGoes(a, "own", api.HealthPassing, false))
		})
	}
}
