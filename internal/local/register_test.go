package local_test

import (
	"testing"
	"time"

	"github.com/legate-mesh/legate/internal/check"
	"github.com/legate-mesh/legate/internal/local"
	"github.com/legate-mesh/legate/internal/model"
)

const webWithTTL = `name = "web", check { id = "ttl", ttl = "30s" }`

// withSidecar has a check of its own, so that no test dials a port.
func withSidecar(name string) string {
	return `name = "` + name + `", connect { sidecar_service { check { id = "` + name + `-alias", alias_service = "` + name + `" } } }`
}

func TestRegisteringAgainKeepsStatusAndOmittedChecks(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.start().register(webWithTTL)
		r.want("web ttl=critical")
		r.report("ttl", model.Passing, "fine")
		r.addCheck(`id = "extra", service_id = "web", ttl = "1h"`)
		r.must(r.SetMaintenance(t.Context(), anyone, local.Maintenance{ServiceID: "web", Enable: true}))
		const maintenance = "_service_maintenance:web=critical"

		writes := r.leader.syncs
		r.register(webWithTTL)
		r.want("web " + maintenance + " extra=critical ttl=passing")
		if r.leader.syncs != writes {
			t.Error("an unchanged registration was written to the log")
		}

		changed := parse[model.ServiceDefinition](`name = "web", port = 80, check { id = "ttl", ttl = "1m" }`)
		r.must(r.RegisterService(t.Context(), anyone, local.Registration{Definition: changed, ReplaceChecks: true}))
		r.want("web:80 " + maintenance + " ttl=passing")

		r.register(`name = "db", check { id = "ttl", ttl = "1m" }`)
		r.want("db web:80 " + maintenance + " ttl=critical") // web's result says nothing about db
		r.must(r.DeregisterService(t.Context(), anyone, "web"))
		r.want("db ttl=critical")
	})
}

func TestSidecarPorts(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.start().register(`name = "other", port = 21001`)
		r.register(withSidecar("a"))
		r.register(withSidecar("b"))
		wantError(t, r.registerAs(anyone, "", withSidecar("c")), model.KindRefused, "ports.sidecar_max_port")

		r.must(r.DeregisterService(t.Context(), anyone, "a"))
		r.register(withSidecar("b"))
		r.want("b b-sidecar-proxy:21002 other:21001 b-alias=passing")
		r.register(withSidecar("c"))
		r.must(r.DeregisterService(t.Context(), anyone, "b"))
		r.want("c c-sidecar-proxy:21000 other:21001 c-alias=passing")

		// A service that only looks like a sidecar stays.
		r.register(`name = "other-sidecar-proxy"`)
		r.must(r.DeregisterService(t.Context(), anyone, "other"))
		r.want("c c-sidecar-proxy:21000 other-sidecar-proxy c-alias=passing")
	})
}

func TestRefusedChangesChangeNothing(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.config.FileScripts = true
		r.start().register(webWithTTL)
		r.addCheck(`id = "disk", ttl = "1h"`)
		ctx, api := t.Context(), writing("api")
		addCheck := func(hcl string) error { return r.RegisterCheck(ctx, api, parse[model.CheckDefinition](hcl)) }
		const needsWeb, needsNode = `'service:write' on "web"`, `'node:write' on "n1"`
		for _, c := range []struct {
			err  error
			kind model.ErrorKind
			text string
		}{
			{r.registerAs(api, "", `name = "web"`), model.KindDenied, needsWeb},
			{r.registerAs(api, "", `name = "api", id = "web"`), model.KindDenied, needsWeb},
			{r.registerAs(api, "", `name = "api", kind = "connect-proxy", port = 1, proxy { destination_service_name = "web" }`), model.KindDenied, needsWeb},
			{r.registerAs(api, "", withSidecar("api")), model.KindDenied, `"api-sidecar-proxy"`},
			{r.registerAs(api, "", `name = "api", check { id = "ttl", ttl = "1s" }`), model.KindDenied, needsWeb},
			{r.registerAs(api, "", `name = "api", check { id = "disk", ttl = "1s" }`), model.KindDenied, needsNode},
			{r.registerAs(api, "", `name = "api", check { alias_node = "n2" }`), model.KindDenied, `'node:read' on "n2"`},
			{r.DeregisterService(ctx, api, "web"), model.KindDenied, needsWeb},
			{addCheck(`id = "c", service_id = "web", ttl = "1s"`), model.KindDenied, needsWeb},
			{addCheck(`id = "c", ttl = "1s"`), model.KindDenied, needsNode},
			{r.DeregisterCheck(ctx, api, "ttl"), model.KindDenied, needsWeb},
			{r.DeregisterCheck(ctx, api, "disk"), model.KindDenied, needsNode},
			{r.UpdateTTL(ctx, api, "ttl", check.Result{Status: model.Passing}), model.KindDenied, needsWeb},
			{r.SetMaintenance(ctx, api, local.Maintenance{Enable: true}), model.KindDenied, needsNode},
			{r.SetMaintenance(ctx, api, local.Maintenance{ServiceID: "web", Enable: true}), model.KindDenied, needsWeb},

			{r.registerAs(api, "", `name = "api", port = 70000`), model.KindInvalid, "Port"},
			{r.registerAs(api, "", `name = "api", check { args = ["true"], interval = "1s" }`), model.KindInvalid, "enable_script_checks"},
			{addCheck(`id = "c", docker_container_id = "x", args = ["true"], interval = "1s"`), model.KindInvalid, "enable_script_checks"},
			{r.UpdateTTL(ctx, anyone, "ttl", check.Result{Status: "fine"}), model.KindInvalid, "Invalid check status"},
			{addCheck(`id = "c", service_id = "none", ttl = "1s"`), model.KindNotFound, `ServiceID "none"`},
			{r.DeregisterService(ctx, anyone, "none"), model.KindNotFound, "Unknown service ID"},
			{r.DeregisterCheck(ctx, anyone, "none"), model.KindNotFound, "Unknown check ID"},
			{r.UpdateTTL(ctx, anyone, "none", check.Result{Status: model.Passing}), model.KindNotFound, "Unknown check ID"},
		} {
			wantError(t, c.err, c.kind, c.text)
		}
		pass(time.Second)
		r.want("web disk=critical ttl=critical")
	})
}

func filesOf(services ...string) local.Files {
	var files local.Files
	for _, hcl := range services {
		files.Services = append(files.Services, *parse[model.ServiceDefinition](hcl))
	}
	return files
}

func TestReload(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.files = filesOf(webWithTTL, withSidecar("old"))
		r.files.Checks = []model.CheckDefinition{*parse[model.CheckDefinition](`id = "disk", ttl = "1h"`)}
		r.start().register(`name = "api"`)
		r.register(`name = "db", port = 1`)
		r.addCheck(`id = "mine", service_id = "web", ttl = "1h"`)
		r.report("ttl", model.Passing, "")
		const before = "api db:1 old old-sidecar-proxy:21000 web disk=critical mine=critical old-alias=critical ttl=passing"

		writes := r.leader.syncs
		r.must(r.Reload(t.Context(), r.files))
		if r.want(before); r.leader.syncs != writes {
			t.Error("a reload that changed nothing wrote to the log")
		}

		broken := filesOf(`name = "new"`)
		broken.Checks = []model.CheckDefinition{*parse[model.CheckDefinition](`id = "c", service_id = "web", ttl = "1h"`)}
		wantError(t, r.Reload(t.Context(), broken), model.KindInvalid, `ServiceID "web" does not exist`)
		r.want(before)

		r.must(r.Reload(t.Context(), filesOf(withSidecar("new"), webWithTTL+", port = 80", `name = "db", port = 21000`)))
		r.want("api db:21000 new new-sidecar-proxy:21001 web:80 mine=critical new-alias=passing ttl=passing")
	})
}

func TestServiceSignalsOnlyItsOwnChange(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.start().register(webWithTTL)
		_, replaced, err := r.Service("web")
		r.must(err)
		closed := func() bool {
			select {
			case <-replaced:
				return true
			default:
				return false
			}
		}
		r.register(`name = "db"`)
		if r.report("ttl", model.Passing, ""); closed() {
			t.Error("woken by a check or by another service")
		}
		if r.must(r.DeregisterService(t.Context(), anyone, "web")); !closed() {
			t.Error("not woken by its removal")
		}
	})
}
