package entries

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/chain"
	"github.com/legate-mesh/legate/internal/document"
	"github.com/legate-mesh/legate/internal/entry"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/state"
	"github.com/legate-mesh/legate/internal/state/statetest"
)

var root = ops.Caller{Grant: ops.Grant{Rights: acl.AllowAll()}}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func callerWith(rules string) ops.Caller {
	return ops.Caller{Grant: ops.Grant{Rights: acl.Compile(false, must(acl.Parse(rules)).Rules).For("test")}}
}

func between(source, destination string, action api.IntentionAction) *api.Intention {
	return &api.Intention{SourceName: source, DestinationName: destination, Action: action}
}

// cluster has the trust domain td.consul, and allows web to call db.
type cluster struct {
	Writer
	Decider
	webToDB string
}

func newCluster(ctx context.Context) cluster {
	log := statetest.NewLog()
	c := cluster{Writer: Writer{Store: log.Store, Log: log}, Decider: Decider{Source: log.Store}}
	log.Must(&state.SetCA{Seen: log.Store.View().Index(state.CATopic), Public: model.CARoots{TrustDomain: "td.consul"}})
	c.webToDB = must(c.CreateIntention(ctx, root, between("web", "db", "allow")))
	return c
}

func fetch[T any](c cluster, caller ops.Caller, read ops.Read[T]) (T, error) {
	return read.Fetch(c.Store.View(), ops.RightsOf(caller.Rights))
}

func connecting(source, target string) api.AgentAuthorizeParams {
	return api.AgentAuthorizeParams{Target: target, ClientCertURI: "spiffe://td.consul/ns/default/dc/dc1/svc/" + source}
}

func errorOf[T any](_ T, err error) error { return err }

func TestEachOperationNeedsItsPermission(t *testing.T) {
	ctx := t.Context()
	type operation func(cluster, ops.Caller) error
	set := func(text string) operation {
		return func(c cluster, caller ops.Caller) error {
			return errorOf(c.Set(ctx, caller, must(entry.Decode(must(document.Parse([]byte(text))))), nil))
		}
	}
	get := func(kind, name string) operation {
		return func(c cluster, caller ops.Caller) error { return errorOf(fetch(c, caller, must(Get(kind, name)))) }
	}
	const (
		readDB, writeDB = `service "db" { policy = "read" } `, `service "db" { policy = "write" } `
		readWeb         = `service "web" { policy = "read" } `
		ownDB           = `service "db" { policy = "read" intentions = "write" } `
		ownWeb          = `service "web" { policy = "read" intentions = "write" } `
		ownAll          = `service_prefix "" { policy = "read" intentions = "write" } `
	)
	for _, c := range []struct {
		name            string
		tooLittle, fits string
		run             operation
	}{
		{"write service-defaults", readDB, writeDB, set(`Kind = "service-defaults" Name = "db"`)},
		{"add an extension", writeDB, writeDB + `mesh = "write"`, set(`Kind = "service-defaults" Name = "db" EnvoyExtensions { Name = "builtin/lua" }`)},
		{"redirect", writeDB, writeDB + readWeb, set(`Kind = "service-resolver" Name = "db" Redirect { Service = "web" }`)},
		{"write proxy-defaults", `service_prefix "" { policy = "write" }`, `operator = "write"`, set(`Kind = "proxy-defaults"`)},
		{"write a gateway", writeDB, `mesh = "write"`, set(`Kind = "terminating-gateway" Name = "db"`)},
		{"write service-intentions", writeDB, ownDB, set(`Kind = "service-intentions" Name = "db" Sources { Name = "a" Action = "allow" }`)},
		{"read service-defaults", readWeb, readDB, get(api.ServiceDefaults, "db")},
		{"read a private key", writeDB, `mesh = "read"`, get(api.InlineCertificate, "db")},
		{"read a JWT provider", readDB, writeDB, get(api.JWTProvider, "okta")},
		{"delete an entry", writeDB, ownDB, func(c cluster, caller ops.Caller) error {
			return errorOf(c.Delete(ctx, caller, api.ServiceIntentions, "db", nil))
		}},
		{"create an intention", ownWeb + writeDB, ownDB, func(c cluster, caller ops.Caller) error {
			return errorOf(c.CreateIntention(ctx, caller, between("a", "db", "allow")))
		}},
		{"allow every destination", ownAll + `service "vault" { policy = "deny" }`, ownAll, func(c cluster, caller ops.Caller) error {
			return c.PutIntention(ctx, caller, Pair{Source: "web", Destination: "*"}, api.Intention{Action: "allow"})
		}},
		{"take an intention from its destination", ownWeb, ownWeb + ownDB, func(c cluster, caller ops.Caller) error {
			return c.UpdateIntention(ctx, caller, c.webToDB, between("a", "web", "allow"))
		}},
		{"move an intention to a destination", ownDB, ownWeb + ownDB, func(c cluster, caller ops.Caller) error {
			return c.UpdateIntention(ctx, caller, c.webToDB, between("a", "web", "allow"))
		}},
		{"delete by ID", ownWeb, ownDB, func(c cluster, caller ops.Caller) error { return c.DeleteIntentionByID(ctx, caller, c.webToDB) }},
		{"delete by name", ownWeb, ownDB, func(c cluster, caller ops.Caller) error {
			return c.DeleteIntention(ctx, caller, Pair{Source: "web", Destination: "db"})
		}},
		{"read by ID", ``, readWeb, func(c cluster, caller ops.Caller) error {
			return errorOf(fetch(c, caller, must(IntentionByID(c.webToDB))))
		}},
		{"read by name", ``, readDB, func(c cluster, caller ops.Caller) error {
			return errorOf(fetch(c, caller, IntentionBetween(Pair{Source: "web", Destination: "db"})))
		}},
		{"match", readDB, readDB + readWeb, func(c cluster, caller ops.Caller) error {
			return errorOf(fetch(c, caller, must(Match("destination", []string{"db", "web"}))))
		}},
		{"check", readWeb, readDB, func(c cluster, caller ops.Caller) error {
			return errorOf(fetch(c, caller, must(c.Check(Pair{Source: "web", Destination: "db"}))))
		}},
		{"authorize", readDB, writeDB, func(c cluster, caller ops.Caller) error {
			return errorOf(c.Authorize(ctx, caller, connecting("web", "db")))
		}},
		{"compile a chain", readWeb, readDB, func(c cluster, caller ops.Caller) error {
			return errorOf(fetch(c, caller, must(Chain("db", "dc1", chain.Overrides{}))))
		}},
		{"list a gateway's services", readWeb, readDB, func(c cluster, caller ops.Caller) error { return errorOf(fetch(c, caller, GatewayServices("db"))) }},
		{"assign addresses", writeDB, `operator = "write"`, func(c cluster, caller ops.Caller) error {
			return errorOf(c.AssignIPs(ctx, caller, api.AssignServiceManualVIPsRequest{Service: "db"}))
		}},
	} {
		cl := newCluster(ctx)
		before := cl.Store.View()
		if err := c.run(cl, callerWith(c.tooLittle)); model.KindOf(err) != model.KindDenied || cl.Store.View() != before {
			t.Errorf("%s with %q: got %v, want a denial and no write", c.name, c.tooLittle, err)
		}
		if err := c.run(cl, callerWith(c.fits)); err != nil && model.KindOf(err) != model.KindNotFound {
			t.Errorf("%s with %q: %v", c.name, c.fits, err)
		}
	}
}

func TestListsHoldOnlyWhatTheCallerMaySee(t *testing.T) {
	c := newCluster(t.Context())
	must(c.CreateIntention(t.Context(), root, between("a", "b", "deny")))
	must(c.CreateIntention(t.Context(), root, between("db", "backup", "allow")))
	caller := callerWith(`service "db" { policy = "read" }`)
	if got, want := fmt.Sprint(must(fetch(c, caller, Intentions()))), "[db => backup (allow) web => db (allow)]"; got != want {
		t.Errorf("intentions = %s, want %s", got, want)
	}
	if got := must(fetch(c, caller, must(List(api.ServiceIntentions)))); len(got) != 1 || got[0].GetName() != "db" {
		t.Errorf("entries = %v, want only db's", got)
	}
}

func TestAuthorize(t *testing.T) {
	c := newCluster(t.Context())
	must(c.CreateIntention(t.Context(), root, between("intruder", "*", "deny")))
	foreign := connecting("web", "db")
	foreign.ClientCertURI = strings.Replace(foreign.ClientCertURI, "td.", "other.", 1)
	for _, row := range []struct {
		params             api.AgentAuthorizeParams
		defaultAllow, want bool
		reason             string
	}{
		{connecting("web", "db"), false, true, "default/web => default/db"},
		{connecting("intruder", "db"), true, false, "default/intruder => default/*"},
		{connecting("api", "db"), true, true, "Default behavior configured by ACLs"},
		{connecting("api", "db"), false, false, "Default behavior configured by ACLs"},
		{foreign, true, false, "external trust domain"},
	} {
		c.DefaultAllow = row.defaultAllow
		if got := must(c.Authorize(t.Context(), root, row.params)); got.Authorized != row.want || !strings.Contains(got.Reason, row.reason) {
			t.Errorf("%v: got %+v", row.params, got)
		}
	}
}

func TestNamesInQueries(t *testing.T) {
	for source, want := range map[string]string{
		"web": "{web db }", "default/web": "{web db }", "default/default/web": "{web db }", "*/*": "{* db }",
		"default/pg/a": "{pg/a db }", "peer:east/web": "{web db east}",
		"prod/web": "only the default namespace", "": "'source' not set",
	} {
		if pair, err := ParsePair(source, "db"); !strings.Contains(fmt.Sprint(pair, err), want) {
			t.Errorf("%q gave %v, %v; want %s", source, pair, err, want)
		}
	}
}

func BenchmarkAuthorizeAmong200(b *testing.B) {
	c := newCluster(b.Context())
	for i := range 199 {
		must(c.CreateIntention(b.Context(), root, between(fmt.Sprint("service-", i), "db", "allow")))
	}
	caller, params := callerWith(`service "db" { policy = "write" }`), connecting("service-150", "db")
	b.ReportAllocs()
	for b.Loop() {
		if !must(c.Authorize(b.Context(), caller, params)).Authorized {
			b.Fatal("denied")
		}
	}
}

func BenchmarkEditOneIntentionAmong1000(b *testing.B) {
	c := newCluster(b.Context())
	for i := range 999 {
		must(c.CreateIntention(b.Context(), root, between(fmt.Sprint("service-", i), "db", "allow")))
	}
	for i := 0; b.Loop(); i++ {
		if err := c.PutIntention(b.Context(), root, Pair{Source: "web", Destination: "db"}, api.Intention{Action: "deny", Description: fmt.Sprint(i)}); err != nil {
			b.Fatal(err)
		}
	}
}
