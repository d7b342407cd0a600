package local_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/check"
	"github.com/legate-mesh/legate/internal/local"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
)

func TestOutageDelaysCallersOnlyAtFirstAndIsLoggedOnce(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.start().register(`name = "old"`)
		r.leader.with(func() { r.leader.down = true })
		began := time.Now()
		for i := range 20 {
			r.register(fmt.Sprintf(`name = "web", port = %d`, i+1))
		}
		r.must(r.DeregisterService(t.Context(), anyone, "old"))
		if took := time.Since(began); took > 3*time.Second {
			t.Errorf("21 calls took %s with no servers", took)
		}
		pass(time.Hour)
		r.wantCatalog("old")
		r.leader.with(func() { r.leader.down = false })
		pass(time.Second)
		if r.want("web:20"); len(r.log.lines) != 1 {
			t.Errorf("logged %q", r.log.lines)
		}
	})
}

func TestRegistrationWaitsOutAnElection(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		r.start().register(`name = "db"`)
		r.leader.with(func() { r.leader.down = true })
		time.AfterFunc(1500*time.Millisecond, func() { r.leader.with(func() { r.leader.down = false }) })
		r.register(`name = "web"`)
		r.want("db web")
	})
}

func TestChangesByOthersAreRepaired(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.leader.register(nodeName, &model.Service{Service: model.ServerService})
		r.leader.register(nodeName, &model.Service{Service: "ghost"})
		snapshot := r.leader.store.View()
		r.start().register(webWithTTL)
		r.addCheck(`id = "disk", ttl = "24h"`)
		const right = "consul web disk=critical ttl=critical"
		for name, meddle := range map[string]func(){
			"removed service": func() { must(r.leader.Apply(t.Context(), &state.Deregister{Node: nodeName, ServiceID: "web"})) },
			"removed check":   func() { must(r.leader.Apply(t.Context(), &state.Deregister{Node: nodeName, CheckID: "disk"})) },
			"changed port":    func() { r.leader.register(nodeName, &model.Service{Service: "web", Port: 1}) },
			"changed status":  func() { r.leader.register(nodeName, nil, &model.Check{CheckID: "ttl", Status: model.Passing}) },
			"restore":         func() { r.leader.restore(snapshot) },
		} {
			t.Log(name)
			meddle()
			pass(time.Second)
			r.wantCatalog(right)
		}

		r.leader.register(nodeName, &model.Service{Service: "stranger"}, &model.Check{CheckID: "strange"})
		pass(29 * time.Second)
		r.wantCatalog("consul stranger web disk=critical strange=critical ttl=critical")
		pass(2 * time.Second)
		r.wantCatalog(right)

		pass(10 * time.Minute) // for the TTL's output to settle
		writes := r.leader.syncs
		if pass(2 * time.Hour); r.leader.syncs != writes || r.leader.store.View().Check(nodeName, model.NodeAliveCheck) == nil {
			t.Error("repairs that had nothing to do wrote to the log, or removed the cluster's own check")
		}
	})
}

func TestTagOverride(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		const db = `name = "db", tags = ["standby"], enable_tag_override = true`
		r.files = filesOf(db)
		r.onDisk().start()
		wantTags := func(want string) {
			t.Helper()
			pass(time.Second)
			if listed, own := r.leader.store.View().Service(nodeName, "db").Tags, r.Services()[0].Tags; listed[0] != want || own[0] != want {
				t.Errorf("the catalog has the tags %q and the agent %q, want %q", listed, own, want)
			}
		}
		wantTags("standby")
		r.leader.register(nodeName, &model.Service{Service: "db", Tags: []string{"primary"}, Port: 1})
		r.leader.register(nodeName, &model.Service{Service: "db", Tags: []string{"primary"}, EnableTagOverride: true})
		wantTags("primary")
		r.must(r.Reload(t.Context(), r.files))
		wantTags("primary")
		r.start()
		wantTags("primary")
		r.register(db)
		wantTags("standby")
	})
}

func TestTokenIsSentOnlyToClaimAndNeverOnceDeleted(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		l := r.leader
		l.tokens = map[string]*acl.Authorizer{"": writing(), "workload": writing("web", "api", "db"), "default": writing("web")}
		wantSent := func(want string) {
			t.Helper()
			l.with(func() {
				if got := strings.Join(l.secrets, " "); got != want {
					t.Errorf("the tokens %q were sent, want %q", got, want)
				}
				l.secrets = nil
			})
		}
		r.onDisk().start()
		for _, hcl := range []string{webWithTTL, `name = "api"`, `name = "db"`} {
			r.must(r.registerAs(anyone, "workload", hcl))
		}
		wantSent("workload workload workload")
		l.with(func() { delete(l.tokens, "workload") })

		r.must(r.registerAs(anyone, "workload", webWithTTL+", port = 80"))
		r.report("ttl", model.Passing, "")
		r.must(r.DeregisterService(t.Context(), anyone, "api"))
		r.start()
		pass(time.Second)
		r.want("db web:80 ttl=passing")
		wantSent("")

		// Only the leader can say that the token is gone, so it is sent this once.
		must(l.Apply(t.Context(), &state.Deregister{Node: nodeName, ServiceID: "web"}))
		pass(time.Hour)
		wantSent("workload")
		if r.wantCatalog("db"); r.log.count("refused a service") != 1 || r.log.count("workload") != 0 {
			t.Errorf("logged %q", r.log.lines)
		}
		must(l.Apply(t.Context(), &state.Deregister{Node: nodeName, ServiceID: "db"}))
		r.start()
		pass(time.Hour)
		wantSent("")

		r.tokens.Set(local.AgentTokens{Default: "default"})
		synctest.Wait()
		r.wantCatalog("web:80 ttl=critical")
	})
}

func TestFileServiceWaitsForItsToken(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		l := r.leader
		l.tokens = map[string]*acl.Authorizer{"": writing(), "files": writing("db")}
		r.tokens.Set(local.AgentTokens{Files: "files"})
		r.files = filesOf(webWithTTL+`, token = "later"`, `name = "db"`)
		r.start()
		pass(time.Hour)
		if r.wantCatalog("db"); r.log.count("refused a service") != 1 {
			t.Errorf("logged %q", r.log.lines)
		}
		l.with(func() { l.tokens["later"] = writing("web") })
		pass(30 * time.Second)
		r.want("db web ttl=critical")
	})
}

func TestLargeNodeIsSentInBatches(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		for i := range 12 {
			r.files.Services = append(r.files.Services, model.ServiceDefinition{Name: fmt.Sprint("s", i), Tags: []string{strings.Repeat("x", 400<<10)}})
		}
		r.start()
		pass(time.Second)
		if got := len(r.leader.store.View().NodeServices(nodeName)); got != 12 || r.leader.syncs != 6 {
			t.Errorf("%d services arrived in %d requests, want 12 in 6", got, r.leader.syncs)
		}
	})
}

// A step is one random thing that happens to a node. Errors are part of it: a step may name what is not there.
type step func(*rig, *[]*state.View)

func drawStep(t *rapid.T) step {
	ctx := context.Background()
	id := rapid.SampledFrom([]string{"a", "b", "c"})
	service, other, checkID := id.Draw(t, "service"), id.Draw(t, "other"), "check-"+id.Draw(t, "check")
	number, flag := rapid.IntRange(0, 2).Draw(t, "number"), rapid.Bool().Draw(t, "flag")
	status := []model.Status{model.Passing, model.Warning, model.Critical}[number]
	ttl := model.CheckDefinition{ID: checkID, TTL: model.Duration(20 * time.Second)}
	steps := []step{
		func(r *rig, _ *[]*state.View) {
			def := &model.ServiceDefinition{ID: service, Name: other, Port: number, Check: &ttl}
			_ = r.RegisterService(ctx, anyone, local.Registration{Definition: def, ReplaceChecks: flag})
		},
		func(r *rig, _ *[]*state.View) { _ = r.registerAs(anyone, "", withSidecar(service)) },
		func(r *rig, _ *[]*state.View) { _ = r.DeregisterService(ctx, anyone, service) },
		func(r *rig, _ *[]*state.View) { _ = r.RegisterCheck(ctx, anyone, &ttl) },
		func(r *rig, _ *[]*state.View) { _ = r.DeregisterCheck(ctx, anyone, checkID) },
		func(r *rig, _ *[]*state.View) { _ = r.UpdateTTL(ctx, anyone, checkID, check.Result{Status: status}) },
		func(r *rig, _ *[]*state.View) {
			_ = r.SetMaintenance(ctx, anyone, local.Maintenance{ServiceID: service, Enable: flag})
		},
		func(r *rig, _ *[]*state.View) {
			_ = r.Reload(ctx, filesOf(withSidecar(service), `name = "file-`+other+`"`))
		},
		func(r *rig, _ *[]*state.View) {
			r.leader.with(func() { r.leader.down, r.leader.deaf = number == 1, number == 2 })
		},
		func(r *rig, _ *[]*state.View) {
			r.leader.register(nodeName, &model.Service{ID: service, Service: other}, &model.Check{CheckID: checkID, ServiceID: service, Status: status})
		},
		func(r *rig, _ *[]*state.View) {
			must(r.leader.Apply(ctx, &state.Deregister{Node: nodeName, ServiceID: service}))
		},
		func(r *rig, snapshots *[]*state.View) {
			*snapshots = append(*snapshots, r.leader.store.View())
			r.leader.restore((*snapshots)[min(number, len(*snapshots)-1)])
		},
		func(*rig, *[]*state.View) { time.Sleep(time.Duration(number) * 7 * time.Second) },
	}
	return steps[rapid.IntRange(0, len(steps)-1).Draw(t, "step")]
}

func TestCatalogConvergesAfterAnyHistory(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		steps := rapid.SliceOfN(rapid.Custom(drawStep), 10, 60).Draw(rt, "steps")
		var complaint string
		scenario(t, func(_ *testing.T, r *rig) {
			r.config.OutputDelay = 0
			r.start()
			var snapshots []*state.View
			for _, run := range steps {
				run(r, &snapshots)
			}
			r.leader.with(func() { r.leader.down, r.leader.deaf = false, false })
			pass(time.Minute) // long enough for strangers to go, too short for the periodic repair

			view := r.leader.store.View()
			services := view.NodeServices(nodeName)
			checks := slices.DeleteFunc(view.NodeChecks(nodeName), func(c *model.Check) bool { return c.CheckID == model.NodeAliveCheck })
			if !slices.EqualFunc(services, r.Services(), (*model.Service).SameAs) || !slices.EqualFunc(checks, r.Checks(), (*model.Check).SameAs) {
				complaint = fmt.Sprintf("the catalog has %q and the agent %q", summary(services, checks), summary(r.Services(), r.Checks()))
			}
		})
		if complaint != "" {
			rt.Fatal(complaint)
		}
	})
}
