package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/miekg/dns"

	"github.com/legate-mesh/legate/e2e/harness"
)

// dnsAnswer returns the sorted addresses for a name, or else the reply's code.
func dnsAnswer(a *harness.Agent, network, name string) string {
	client := dns.Client{Net: network, Timeout: harness.Patience}
	reply, _, err := client.Exchange(new(dns.Msg).SetQuestion(name+".", dns.TypeA), a.DNSAddr())
	if err != nil {
		return err.Error()
	}
	if len(reply.Answer) == 0 {
		return dns.RcodeToString[reply.Rcode]
	}
	var addresses []string
	for _, record := range reply.Answer {
		addresses = append(addresses, dns.Field(record, 1))
	}
	slices.Sort(addresses)
	return strings.Join(addresses, " ")
}

func dnsGives(a *harness.Agent, name, want string) func() error {
	return func() error {
		for _, network := range []string{"udp", "tcp"} {
			if got := dnsAnswer(a, network, name); got != want {
				return fmt.Errorf("%s gives %s for %s over %s, want %s", a.Name, got, name, network, want)
			}
		}
		return nil
	}
}

func dnsRegister(a *harness.Agent, node, address, service string) {
	a.Put("/v1/catalog/register", fmt.Sprintf(`{"Node":%q,"Address":%q,"Service":{"Service":%q,"Port":80}}`, node, address, service)).Want(200)
}

func dnsNewQuery(a *harness.Agent, body string, headers ...string) string {
	return harness.Decode[struct{ ID string }](a.Do(http.MethodPost, "/v1/query", body, headers...)).ID
}

func TestDNSOnAClientFollowsChangesAndOutlivesTheServers(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t, 1, 2, harness.Config{})
	server, client, strict := c.Servers[0], c.Clients[0], c.Clients[1]
	strict.HCL = `dns_config { allow_stale = false }
		performance { rpc_hold_timeout = "500ms" }`
	c.Start()
	harness.Check(t, dnsGives(client, "web.service.consul", "NXDOMAIN")())
	dnsRegister(server, "a.example.com", "10.0.0.1", "web")
	dnsNewQuery(client, `{"Name":"any-","Template":{"Type":"name_prefix_match"},"Service":{"Service":"${name.suffix}"}}`)
	held := map[string]string{
		"web.service.consul": "10.0.0.1", "any-web.query.consul": "10.0.0.1", "a.example.com.node.consul": "10.0.0.1",
		"com.node.consul": "NOERROR", "consul.service.consul": server.Host,
	}
	for name, want := range held {
		harness.Check(t, dnsGives(strict, name, want)())
		harness.Eventually(t, name, dnsGives(client, name, want))
	}
	leaf := caLeaf(client)

	server.Kill()
	harness.Eventually(t, "no stale answer where none is allowed", dnsGives(strict, "web.service.consul", "SERVFAIL"))
	harness.Eventually(t, "no claim about what is not held", dnsGives(client, "db.service.consul", "SERVFAIL"))
	for name, want := range held {
		harness.Check(t, dnsGives(client, name, want)())
	}
	if caLeaf(client).SerialNumber != leaf.SerialNumber {
		t.Error("the leaf changed with no server")
	}

	server.Start().WaitLeader()
	dnsRegister(server, "b", "10.0.0.2", "web")
	harness.Eventually(t, "the new instance", dnsGives(client, "web.service.consul", "10.0.0.1 10.0.0.2"))

	server.Put("/v1/catalog/register", `{"Node":"b","Address":"10.0.0.2","Check":{"Name":"load","Status":"warning"}}`).Want(200)
	harness.Check(t, dnsGives(server, "web.service.consul", "10.0.0.1 10.0.0.2")())
	client.WriteHCL(`dns_config { only_passing = true }`)
	client.CLI("reload").OK()
	harness.Eventually(t, "the reloaded setting", dnsGives(client, "web.service.consul", "10.0.0.1"))
}

func TestDNSAndQueriesUnderACLs(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 1, 1, harness.Config{Token: "root", HCL: caDenyByDefault + `
		encrypt = "pUqJrVyVRj5jsiYEkM/tFQYfWyJIv4s3XkvDwy7Cu5s="`})
	server := c.Servers[0]
	dnsRegister(server, "a", "10.0.0.1", "web")
	dnsRegister(server, "b", "10.0.0.2", "db")
	reader := func(service string) *api.ACLToken {
		token, _ := caToken(t, server, fmt.Sprintf("node_prefix \"\" { policy = \"read\" }\nservice %q { policy = \"read\" }", service))
		return token
	}
	readsWeb, readsDB := reader("web"), reader("db")
	_, asAuthor := caToken(t, server, `query_prefix "team-" { policy = "write" }`)

	withToken := fmt.Sprintf(`{"Name":"team-db","Token":%q,"Service":{"Service":"db"}}`, readsDB.SecretID)
	id := dnsNewQuery(server, withToken, asAuthor)
	secret := dnsNewQuery(server, `{"Service":{"Service":"db"}}`)
	other := dnsNewQuery(server, `{"Name":"other","Service":{"Service":"db"}}`)
	for _, a := range c.Agents() {
		harness.Check(t, dnsGives(a, "web.service.consul", "NXDOMAIN")())
		a.Put("/v1/agent/token/dns", fmt.Sprintf(`{"Token":%q}`, readsWeb.SecretID)).Want(200)
		for name, want := range map[string]string{
			"web.service.consul": "10.0.0.1", "db.service.consul": "NXDOMAIN", "other.query.consul": "NXDOMAIN", "team-db.query.consul": "10.0.0.2",
		} {
			harness.Check(t, dnsGives(a, name, want)())
		}
		a.Get("/v1/query/team-db/execute", asAuthor).Want(200, "10.0.0.2")
		a.Get("/v1/query/other/execute", asAuthor).Want(200, `"Nodes":[]`)
		a.Get("/v1/query/other/explain", asAuthor).Want(403, "query:read")
		a.Get("/v1/query/"+secret, asAuthor).Want(200)
		a.Get("/v1/query?stale").Want(200, readsDB.SecretID, secret)
		listed := harness.Decode[[]api.PreparedQueryDefinition](a.Get("/v1/query?stale", asAuthor))
		if len(listed) != 1 || listed[0].ID != id || listed[0].Token != "<hidden>" {
			t.Errorf("the author's list is %+v", listed)
		}
	}
	server.Put("/v1/query/"+id, strings.Replace(withToken, readsDB.SecretID, "<hidden>", 1), asAuthor).Want(400, "Bad Token")
	server.Put("/v1/query/"+id, strings.Replace(withToken, "team-db", "mine", 1), asAuthor).Want(403, "query:write")
	server.Put("/v1/query/"+other, `{"Name":"team-x","Service":{"Service":"db"}}`, asAuthor).Want(403, "query:write")
	server.Do(http.MethodDelete, "/v1/query/"+other, "", asAuthor).Want(403, "query:write")

	_, _, err := server.API().ACL().PolicyUpdate(&api.ACLPolicy{ID: readsWeb.Policies[0].ID, Name: "nothing"}, nil)
	harness.Check(t, err)
	for _, a := range c.Agents() {
		harness.Eventually(t, "the lost right", dnsGives(a, "web.service.consul", "NXDOMAIN"))
	}

	_, err = server.API().ACL().TokenDelete(readsWeb.AccessorID, nil)
	harness.Check(t, err)
	for _, a := range c.Agents() {
		harness.Eventually(t, "the lost token", dnsGives(a, "web.service.consul", "SERVFAIL"))
		a.WaitLog("acl.tokens.dns")
		if log := a.Log(); strings.Count(log, "acl.tokens.dns") != 1 || strings.Contains(log, "ACL not found") || strings.Contains(log, readsWeb.SecretID) {
			t.Errorf("%s should log the cure once, and nothing else of the token", a.Name)
		}
	}
}

func TestPreparedQueryRoutes(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{})
	for i := range 5 {
		dnsRegister(a, fmt.Sprint("n", i), fmt.Sprint("10.0.0.", i), "web")
	}
	session := harness.Decode[struct{ ID string }](a.Put("/v1/session/create", "")).ID
	id := dnsNewQuery(a, fmt.Sprintf(`{"Name":"Web","Session":%q,"Service":{"Service":"web","Near":"n3"}}`, session))
	template := func(name, service string) string {
		return fmt.Sprintf(`{"Name":%q,"Template":{"Type":"name_prefix_match"},"Service":{"Service":%q}}`, name, service)
	}
	catchAll := dnsNewQuery(a, template("", "all:${name.full}"))
	dnsNewQuery(a, template("we", "we:${name.suffix}"))
	for name, service := range map[string]string{"web": "web", "WEB": "web", "webs": "we:bs", "w": "all:w", id: "web"} {
		a.Get("/v1/query/"+name+"/explain").Want(200, `"Service":{"Service":"`+service+`"`)
	}
	for near, want := range map[string]string{"": "n3", "n1": "n1", "_ip": "n2"} {
		result := harness.Decode[api.PreparedQueryExecuteResponse](a.Get("/v1/query/web/execute?limit=2&near="+near, "X-Forwarded-For: 10.0.0.2"))
		if len(result.Nodes) != 2 || result.Nodes[0].Node.Node != want {
			t.Errorf("near %q: got %+v, want %s first of two", near, result.Nodes, want)
		}
	}
	for body, want := range map[string]string{
		template("WEB", "x"):             "aliases an existing query name",
		template(id, "x"):                "aliases an existing query ID",
		template("", "x"):                "empty name already exists",
		`{"Name":"x"}`:                   "Service",
		`{"Service":{"Services":"web"}}`: "Services",
	} {
		a.Do(http.MethodPost, "/v1/query", body).Want(400, want)
	}
	a.Get("/v1/query/"+catchAll+"/execute").Want(400, "by name")
	a.Get("/v1/query/web/execute?limit=x").Want(400, "limit")
	a.Put("/v1/query/"+id, template("we", "x")).Want(400, "aliases") // and the query stays as it was

	parked := caPark(t, a, "/v1/query/"+id)
	a.Put("/v1/session/destroy/"+session, "").Want(200)
	parked().Want(404, "Query not found")
	a.Get("/v1/query/web/explain").Want(200, "we:b")
	a.Do(http.MethodPost, "/v1/query", fmt.Sprintf(`{"Session":%q,"Service":{"Service":"web"}}`, session)).Want(500, "invalid session")
}
