package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
)

const (
	importedAccessor = "aaaaaaaa-1111-4111-8111-111111111111"
	importedSecret   = "bbbbbbbb-2222-4222-8222-222222222222"
)

// importConfig is an agent under default deny, whose management token has a secret.
func importConfig(secret string) harness.Config {
	return harness.Config{Token: secret, HCL: fmt.Sprintf(`acl { enabled = true, default_policy = "deny", tokens { master = %[1]q, agent = %[1]q } }`, secret)}
}

// importFill gives source some of every kind of object, in forms that Consul 1.7 takes, and returns a query's ID.
func importFill(t *testing.T, source *harness.Agent, keys int) string {
	t.Helper()
	harness.Eventually(t, "the source's ACLs", func() error { return source.Get("/v1/acl/token/self").Is(200) })
	for _, write := range [][2]string{
		{"/v1/acl/policy", `{"Name":"app","Rules":"key_prefix \"app/\" { policy = \"read\" }"}`},
		{"/v1/acl/policy", `{"Name":"dns","Rules":"node_prefix \"\" { policy = \"read\" }"}`},
		{"/v1/acl/role", `{"Name":"reader","Policies":[{"Name":"app"}],"ServiceIdentities":[{"ServiceName":"web"},{"ServiceName":"db"}]}`},
		{"/v1/acl/token", `{"AccessorID":"` + importedAccessor + `","SecretID":"` + importedSecret + `","Roles":[{"Name":"reader"}],"ExpirationTTL":"1h"}`},
		{"/v1/acl/token/00000000-0000-0000-0000-000000000002", `{"Policies":[{"Name":"dns"}]}`},
		{"/v1/acl/auth-method", `{"Name":"k8s","Type":"kubernetes","Config":{"Host":"https://127.0.0.1:1","CACert":` + importCA(t, source) + `,"ServiceAccountJWT":"eyJhbGciOiJSUzI1NiJ9.e30.c2ln"}}`},
		{"/v1/acl/binding-rule", `{"AuthMethod":"k8s","BindType":"service","BindName":"${serviceaccount.name}","Selector":"serviceaccount.namespace==default"}`},
		{"/v1/config", `{"Kind":"proxy-defaults","Name":"global","Config":{"local_connect_timeout_ms":1000}}`},
		{"/v1/config", `{"Kind":"service-defaults","Name":"web","Protocol":"http"}`},
		{"/v1/config", `{"Kind":"service-resolver","Name":"web","ConnectTimeout":"90s","Subsets":{"v1":{"Filter":"Service.Meta.v == 1"}}}`},
		{"/v1/config", `{"Kind":"service-splitter","Name":"web","Splits":[{"Weight":33.3,"ServiceSubset":"v1"},{"Weight":66.7}]}`},
		{"/v1/config", `{"Kind":"service-router","Name":"web","Routes":[{"Match":{"HTTP":{"PathPrefix":"/a"}},"Destination":{"ServiceSubset":"v1","RequestTimeout":"5s"}}]}`},
		{"/v1/catalog/register", `{"Node":"rds","Address":"127.0.0.9","NodeMeta":{"external-node":"true"},"Service":{"Service":"db","Port":5432,"Tags":["main"]},
			"Checks":[{"CheckID":"up","Name":"up","Status":"passing"},{"CheckID":"port","Name":"port","ServiceID":"db","Status":"passing","Definition":{"TCP":"127.0.0.9:5432","Interval":"10s"}}]}`},
		{"/v1/kv/app/flags?flags=18446744073709551615", "\xff\x00"},
		{"/v1/kv/app/dir/", ""},
		{"/v1/kv/app/big", strings.Repeat("x", 512<<10)},
	} {
		source.Put(write[0], write[1]).Want(200)
	}
	source.Do("POST", "/v1/connect/intentions", `{"SourceName":"web","DestinationName":"db","Action":"allow","Meta":{"team":"a"}}`).Want(200)
	for first := 0; first < keys; first += 50 {
		var batch api.KVTxnOps
		for i := first; i < first+50; i++ {
			batch = append(batch, &api.KVTxnOp{Verb: api.KVSet, Key: fmt.Sprint("bulk/", i), Value: fmt.Append(nil, i), Flags: uint64(i)})
		}
		ok, _, _, err := source.API().KV().Txn(batch, nil)
		if harness.Check(t, err); !ok {
			t.Fatal("the source refused a transaction")
		}
	}
	return harness.Decode[struct{ ID string }](source.Do("POST", "/v1/query", `{"Name":"db","Service":{"Service":"db"},"Token":"`+importedSecret+`"}`)).ID
}

// importCA returns some certificate, as a JSON string.
func importCA(t *testing.T, a *harness.Agent) (quoted string) {
	harness.Eventually(t, "a root", func() error {
		roots, _, err := a.API().Connect().CARoots(nil)
		if err != nil || len(roots.Roots) == 0 {
			return fmt.Errorf("no root yet (%w)", err)
		}
		quoted = fmt.Sprintf("%q", roots.Roots[0].RootCertPEM)
		return nil
	})
	return quoted
}

// importScenario moves source, which has the token "old", and checks the result.
func importScenario(t *testing.T, source *harness.Agent, keys int) {
	query := importFill(t, source, keys)
	legate := harness.Dev(t, importConfig("new"))
	run := func(flags ...string) harness.Result {
		return legate.CLI(append([]string{"import", "-from", source.HTTPAddr(), "-from-token", "old"}, flags...)...)
	}
	want := func(output string, texts ...string) {
		t.Helper()
		for _, text := range texts {
			if !strings.Contains(strings.Join(strings.Fields(output), " "), text) {
				t.Fatalf("the output lacks %q:\n%s", text, output)
			}
		}
	}
	total := keys + 3

	want(run("-dry-run").OK(), fmt.Sprintf("keys %d %[1]d 0 0 0", total), "nothing was changed")
	legate.Get("/v1/kv/app/flags").Want(404)

	// As a run that was cut off leaves it: some of it is there.
	legate.Put("/v1/kv/bulk/7?flags=7", "7").Want(200)
	want(run().OK(), fmt.Sprintf("keys %d %d 0 1 0", total, total-1), "is built in", "Both sides compare equal")
	asOld := "X-Consul-Token: " + importedSecret
	legate.Get("/v1/kv/app/flags", asOld).Want(200, `"Flags":18446744073709551615`, `"Value":"/wA="`)
	legate.Get("/v1/kv/bulk/1", asOld).Want(403, importedAccessor)
	legate.Get("/v1/acl/tokens", "X-Consul-Token: old").Want(200)
	legate.Get("/v1/catalog/nodes", "X-Consul-Token: ").Want(200, "rds")
	legate.Get("/v1/query/"+query+"/execute", "X-Consul-Token: ").Want(200, `"Port":5432`)
	legate.Get("/v1/connect/intentions/check?source=web&destination=db").Want(200, "true")
	legate.Get("/v1/catalog/node/"+source.Name).Want(200, "null")
	want(run().OK(), fmt.Sprintf("keys %d 0 0 %[1]d 0", total))

	legate.Put("/v1/kv/bulk/7", "mine").Want(200)
	run().Fails(1, "bulk/7", "-force")
	legate.Get("/v1/kv/bulk/7?raw").Want(200, "mine")
	want(run("-force").OK(), fmt.Sprintf("keys %d 0 1 %d 0", total, total-1))

	legate.CLI("import", "-from", source.HTTPAddr(), "-from-token", importedSecret).Fails(1, "may be hidden")
	legate.CLI("import", "-from", source.HTTPAddr()).Fails(1, "-from-token")
}

func TestImportCopiesEveryKindAndIsSafeToRunAgain(t *testing.T) {
	t.Parallel()
	importScenario(t, harness.Dev(t, importConfig("old")), 200)
}

func TestImportNamesTheSourcesFlagsWhenItCannotBeReached(t *testing.T) {
	t.Parallel()
	harness.Dev(t, harness.Config{}).CLI("import", "-from", harness.Loopback(harness.Port(t))).Fails(1, "cannot reach the source", "check -from")
}

func TestImportNeverWeakensItsOwnToken(t *testing.T) {
	t.Parallel()
	source, legate := harness.Dev(t, importConfig("root")), harness.Dev(t, importConfig("root"))
	everything := `acl = \"write\" operator = \"write\"`
	for _, resource := range []string{"key", "node", "service", "query"} {
		everything += fmt.Sprintf(` %s_prefix \"\" { policy = \"write\" }`, resource)
	}
	source.Put("/v1/acl/policy", `{"Name":"admin","Rules":"acl = \"deny\""}`).Want(200)
	source.Put("/v1/acl/token", `{"AccessorID":"`+importedAccessor+`"}`).Want(200)
	source.CLI("import", "-from", source.HTTPAddr(), "-from-token", "root", "-force").OK()

	legate.Put("/v1/acl/policy", `{"Name":"admin","Rules":"`+everything+`"}`).Want(200)
	legate.Put("/v1/acl/token", `{"AccessorID":"`+importedAccessor+`","SecretID":"`+importedSecret+`","Policies":[{"Name":"admin"}]}`).Want(200)
	legate.CLI("import", "-token", importedSecret, "-from", source.HTTPAddr(), "-from-token", "root", "-force").
		Fails(1, "policies admin", "tokens "+importedAccessor, "never overwritten")
	legate.Get("/v1/acl/tokens", "X-Consul-Token: "+importedSecret).Want(200)
}
