package local_test

import (
	"strings"
	"testing"
	"time"

	"github.com/legate-mesh/legate/internal/local"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
)

func TestSilentTTLCheckTurnsCritical(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.start().register(webWithTTL)
		r.report("ttl", model.Passing, "fine")
		pass(29 * time.Second)
		r.report("ttl", model.Passing, "fine")
		pass(29 * time.Second)
		r.register(webWithTTL)
		pass(29 * time.Second)
		r.want("web ttl=passing")

		pass(time.Second)
		r.want("web ttl=critical")
		r.register(webWithTTL)
		pass(time.Hour)
		if got, want := r.output("ttl"), "TTL expired (last output before timeout follows): fine"; got != want {
			t.Errorf("output = %q, want %q", got, want)
		}
	})
}

func TestOutputAloneReachesTheCatalogLater(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.start().addCheck(`id = "c", ttl = "1h"`)
		wantListed := func(want string) {
			t.Helper()
			if got := r.leader.store.View().Check(nodeName, "c").Output; got != want {
				t.Errorf("the catalog's output is %.20q of %d bytes, want %.20q", got, len(got), want)
			}
		}
		pass(time.Second)
		r.report("c", model.Critical, "first")
		wantListed("first")
		r.report("c", model.Critical, "second")
		pass(4 * time.Minute)
		r.report("c", model.Critical, "third")
		wantListed("first")
		pass(time.Minute)
		wantListed("third")
		r.report("c", model.Passing, strings.Repeat("x", 1<<20))
		wantListed(strings.Repeat("x", model.MaxCheckOutput))
	})
}

func TestServiceThatStaysCriticalIsDeregistered(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		const web = `check { id = "ttl", ttl = "1h", deregister_critical_service_after = "1s" }, `
		r.start().register(web + withSidecar("web"))
		pass(59 * time.Second) // the agent's least time is a minute
		r.report("ttl", model.Warning, "")
		pass(2 * time.Minute)
		r.report("ttl", model.Critical, "")
		pass(59 * time.Second)
		r.register(web + withSidecar("web")) // this is no sign of health
		r.want("web web-sidecar-proxy:21000 ttl=critical web-alias=critical")
		pass(time.Second)
		if r.want(""); r.log.count("stayed critical") != 1 {
			t.Errorf("logged %q", r.log.lines)
		}
	})
}

func TestAliasMirrorsAServiceAndTheNode(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.start().register(`name = "proxy", check { id = "alias", alias_service = "web" }`)
		step := func(want, output string) {
			t.Helper()
			if r.want(want); r.output("alias") != output {
				t.Errorf("output = %q, want %q", r.output("alias"), output)
			}
		}
		step("proxy alias=critical", "Service web could not be found on node n1")
		r.register(`name = "web"`)
		step("proxy web alias=passing", "No checks found.")
		r.addCheck(`name = "ttl", service_id = "web", ttl = "1m", status = "passing"`)
		step("proxy web alias=passing ttl=passing", "All checks passing.")
		r.report("ttl", model.Warning, "slow")
		step("proxy web alias=warning ttl=warning", `Aliased check "ttl" failing: slow`)
		r.must(r.SetMaintenance(t.Context(), anyone, local.Maintenance{Enable: true}))
		step("proxy web _node_maintenance=critical alias=critical ttl=warning", `Aliased check "Node Maintenance Mode" failing: `)
		r.must(r.SetMaintenance(t.Context(), anyone, local.Maintenance{}))
		r.must(r.DeregisterService(t.Context(), anyone, "web"))
		step("proxy alias=critical", "Service web could not be found on node n1")
	})
}

func TestAliasesOfAliasesSettle(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.config.HideAliasedOutput = true
		r.start().register(webWithTTL)
		r.register(`name = "a", check { id = "a", alias_service = "web" }`)
		r.register(`name = "b", check { id = "b", alias_service = "a" }`)
		r.addCheck(`id = "m", alias_service = "b"`)
		r.addCheck(`id = "n", alias_service = "web"`)
		r.report("ttl", model.Passing, "")
		r.want("a b web a=passing b=passing m=passing n=passing ttl=passing")

		r.addCheck(`id = "ring", service_id = "web", alias_service = "b"`)
		r.report("ttl", model.Critical, "secret")
		r.want("a b web a=critical b=critical m=critical n=critical ring=critical ttl=critical")
		if strings.Contains(r.output("a")+r.output("n"), "secret") {
			t.Error("an alias quotes another service's output")
		}
	})
}

func TestAliasMirrorsAnotherNode(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.start().addCheck(`id = "alias", alias_node = "n2", alias_service = "db"`)
		step := func(want string) {
			t.Helper()
			pass(time.Second)
			r.want("alias=" + want)
		}
		step("critical")
		r.leader.register("n2", &model.Service{Service: "db"}, &model.Check{CheckID: "db", ServiceID: "db", Status: model.Warning})
		r.leader.register("n2", &model.Service{Service: "other"}, &model.Check{CheckID: "other", ServiceID: "other"})
		step("warning")
		r.leader.register("n2", nil, &model.Check{CheckID: model.NodeAliveCheck})
		step("critical")
		must(r.leader.Apply(t.Context(), &state.Deregister{Node: "n2", CheckID: model.NodeAliveCheck}))
		step("warning")

		r.must(r.DeregisterCheck(t.Context(), anyone, "alias"))
		if pass(time.Second); r.leader.store.Subscriptions() != 1 {
			t.Errorf("%d subscriptions are left, want only the node's own", r.leader.store.Subscriptions())
		}
	})
}
