package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/miekg/dns"

	"github.com/legate-mesh/legate/e2e/harness"
)

const (
	aclRoot = "root-secret"
	// aclDeny turns ACLs on with default deny, and no token yet.
	aclDeny = `acl { enabled = true, default_policy = "deny" }` + "\n"
	aclNone = "X-Consul-Token: "
)

// aclConfig returns an agent's settings under default deny, with more HCL.
func aclConfig(more string) harness.Config {
	return harness.Config{Token: aclRoot, HCL: aclDeny + `acl { tokens { initial_management = "` + aclRoot + `" } }` + "\n" + more}
}

func aclHeader(token *api.ACLToken) string { return "X-Consul-Token: " + token.SecretID }

func aclJSON(t testing.TB, value any) string {
	t.Helper()
	data, err := json.Marshal(value)
	harness.Check(t, err)
	return string(data)
}

// aclToken makes a token with a policy of its own, which is called name.
func aclToken(t testing.TB, a *harness.Agent, name, rules string) *api.ACLToken {
	t.Helper()
	a.Put("/v1/acl/policy", aclJSON(t, api.ACLPolicy{Name: name, Rules: rules})).Want(200)
	return harness.Decode[*api.ACLToken](a.Put("/v1/acl/token", `{"Policies":[{"Name":"`+name+`"}]}`))
}

// aclField picks one value out of a command's output, as scripts do.
func aclField(t testing.TB, output, label string) string {
	t.Helper()
	match := regexp.MustCompile(`(?m)^` + label + `: +(\S+)$`).FindStringSubmatch(output)
	if match == nil {
		t.Fatalf("no %s in:\n%s", label, output)
	}
	return match[1]
}

func aclWantText(t testing.TB, output string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if unwanted, negated := strings.CutPrefix(text, "!"); strings.Contains(output, unwanted) == negated {
			t.Errorf("want %q in:\n%s", text, output)
		}
	}
}

func TestACLBootstrapAndItsReset(t *testing.T) {
	t.Parallel()
	a := harness.Server(t, harness.Config{HCL: aclDeny})
	a.Get("/v1/acl/tokens").Want(403, "anonymous token lacks permission 'acl:read'")
	a.Get("/v1/acl/tokens", "X-Consul-Token: early").Want(403, "must be bootstrapped")
	a.Put("/v1/acl/bootstrap", `{"BootstrapSecret":"weak"}`).Want(400, "UUID")
	first := aclField(t, a.CLI("acl", "bootstrap").OK(), "SecretID")

	refusal := a.CLI("acl", "bootstrap")
	refusal.Fails(1, "ACL bootstrap no longer allowed", "acl-bootstrap-reset")
	index := regexp.MustCompile(`reset index: (\d+)`).FindStringSubmatch(refusal.Stderr)[1]
	resetFile := filepath.Join(a.DataDir, "acl-bootstrap-reset")
	for content, want := range map[string]string{"999999\n": "Invalid bootstrap reset index", "soon": "cannot be read as an index"} {
		harness.Check(t, os.WriteFile(resetFile, []byte(content), 0o600))
		a.CLI("acl", "bootstrap").Fails(1, want)
	}
	harness.Check(t, os.WriteFile(resetFile, []byte("\ufeff"+index+"\r\n"), 0o600))
	const second = "6f1c8a52-0c57-4b0e-9a55-2f3d1c7e9b10"
	a.CLI("acl", "bootstrap", harness.WriteFile(t, "secret", second+"\n")).OK()
	a.CLI("acl", "bootstrap").Fails(1, "no longer allowed")

	a.Kill()
	a.Start().WaitLeader()
	for _, secret := range []string{first, second} {
		a.Get("/v1/acl/tokens", "X-Consul-Token: "+secret).Want(200, first, second)
	}
	aclWantText(t, a.WholeLog(), "!"+first, "!"+second)
}

func TestACLRoutesSayWhenACLsAreOff(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{Token: "ignored"})
	a.Get("/v1/acl/token/self").Want(401, "ACL support disabled")
	a.Put("/v1/acl/bootstrap", "").Want(401, "ACL support disabled")
	a.CLI("acl", "bootstrap").Fails(1, "401 (ACL support disabled)", "acl { enabled = true }")
	a.Put("/v1/kv/open", "x").Want(200)

	// Such a cluster's snapshot has no tokens, and must not lock out one that restores it.
	secured := harness.Dev(t, aclConfig(""))
	secured.Put("/v1/snapshot", a.Get("/v1/snapshot").Want(200).Body).Want(200)
	harness.Eventually(t, "the management token is back", func() error { return secured.Get("/v1/kv/open?raw").Is(200, "x") })
	secured.Get("/v1/kv/open", aclNone).Want(403, "anonymous token lacks")
}

func TestACLPolicyFaults(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, aclConfig(""))
	twice := aclToken(t, a, "twice", "operator = \"deny\"\noperator = \"read\"")
	a.Get("/v1/operator/raft/configuration", aclHeader(twice)).Want(403, twice.AccessorID, "'operator:read'")

	const unknownKind = `catalog_prefix "" { anything = ["at", "all"] }`
	accepted := a.Put("/v1/acl/policy", aclJSON(t, api.ACLPolicy{Name: "api", Rules: unknownKind})).Want(200)
	viaCLI := a.CLI("acl", "policy", "create", "-name", "cli", "-rules", unknownKind)
	viaCLI.OK()
	a.WaitLog("catalog_prefix")
	aclWantText(t, accepted.Header.Get("X-Legate-Warning"), "catalog_prefix")
	aclWantText(t, viaCLI.Stderr, "catalog_prefix")

	a.Put("/v1/acl/policy", aclJSON(t, api.ACLPolicy{Name: "typo", Rules: "\n" + `key_prefix "secret/" { polic = "deny" }`})).Want(400, "line 2", "polic")
	a.CLI("acl", "policy", "update", "-name", "twice", "-rules", "@"+harness.WriteFile(t, "empty.hcl", "\n")).Fails(1, "is empty")
	a.Get("/v1/acl/policy/name/typo").Want(404)
	a.Put("/v1/acl/policy", `{"Name":"typo","Ruls":""}`).Want(400, "Ruls")
	a.Do("DELETE", "/v1/acl/policy/00000000-0000-0000-0000-000000000001", "").Want(400, "builtin")
}

func TestACLTakesWhatVaultSends(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, aclConfig(""))
	token := harness.Decode[*api.ACLToken](a.Put("/v1/acl/token", `{"CreateIndex":0,"ModifyIndex":0,"AccessorID":"","SecretID":"",
		"Description":"Vault","Policies":[{"ID":"","Name":"builtin/global-read-only"}],"Local":false,"CreateTime":"0001-01-01T00:00:00Z"}`))
	a.Get("/v1/acl/tokens", aclHeader(token)).Want(200, "hidden")
	a.Get("/v1/acl/token/self", aclHeader(token)).Want(200, token.SecretID)
	for range 2 {
		a.Do("DELETE", "/v1/acl/token/"+token.AccessorID, "").Want(200, "true")
	}
	if got := a.Get("/v1/acl/token/self", aclHeader(token)).Want(403).Body; got != "ACL not found" {
		t.Errorf("a deleted token is refused with %q", got)
	}
}

func TestACLCommands(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, aclConfig(""))
	acl := func(line string, more ...string) string {
		return a.CLI(append(strings.Fields("acl "+line), more...)...).OK()
	}
	rules := harness.WriteFile(t, "web.hcl", "\ufeffkey_prefix \"web/\" {\r\n\tpolicy = \"write\"\r\n}\r\n")
	policy := aclField(t, acl("policy create -name web -description first -rules", "@"+rules), "ID")
	aclWantText(t, acl("policy update -name site -id", policy[:12]), "Name:         site", "first", "\tpolicy = \"write\"\n")
	aclWantText(t, acl("policy list"), "site:\n   ID:           "+policy, "global-management:")
	aclWantText(t, acl("role create -name ops -policy-name site"), "Policies:\n   "+policy+" - site")
	aclWantText(t, acl("role update -name ops -node-identity n1:dc1"), policy, "n1 (Datacenter: dc1)")

	templates := harness.WriteFile(t, "t.hcl", "TemplatedPolicy \"builtin/service\" { Name = \"a\" }\nTemplatedPolicy \"builtin/service\" { Name = \"b\" }\nTemplatedPolicy \"builtin/dns\" {}")
	made := acl("token create -role-name ops -service-identity db:dc1,dc2 -expires-ttl 1h -templated-policy-file", templates)
	aclWantText(t, made, "db (Datacenters: dc1, dc2)", "Expiration Time:", "(Name: a)", "(Name: b)", "builtin/dns")
	accessor, secret := aclField(t, made, "AccessorID"), aclField(t, made, "SecretID")
	a.CLI("kv", "put", "-token", secret, "web/a", "1").OK()
	a.CLI("kv", "put", "-token", secret, "db/a", "1").Fails(1, accessor, `'key:write' on "db/a"`)
	aclWantText(t, acl("token update -append-service-identity cache -accessor-id", accessor[:12]), "db (", "cache (", "- ops")
	aclWantText(t, acl("token update -service-identity queue -id", accessor), "!db (", "queue (", "- ops")
	aclWantText(t, acl("token read -expanded -accessor-id", accessor), `key_prefix "web/"`)
	aclWantText(t, acl("token read -self -format=json -token", secret), `"AccessorID": "`+accessor)
	aclWantText(t, acl("token clone -description copy -id", accessor), "!"+secret, "copy", "queue (")
	aclWantText(t, acl("token update -id anonymous -policy-name site"), "- site")
	a.Get("/v1/kv/web/a", aclNone).Want(200)

	acl("policy delete -name site")
	a.Get("/v1/kv/web/a", aclNone).Want(403)
	a.CLI("kv", "put", "-token", secret, "web/a", "2").Fails(1, "Permission denied")
	aclWantText(t, acl("role list"), "ops:", "!site")
	acl("role delete -name ops")
	acl("token delete -id", accessor)
	aclWantText(t, acl("token list"), "copy", "!"+accessor, "!ops")
	a.CLI("acl", "token", "create").Fails(1, "Cannot create a token without")
	a.CLI("acl", "role", "read", "-name", "ops").Fails(1, "not found")

	aclWantText(t, acl("templated-policy list"), "builtin/nomad-client\n")
	aclWantText(t, acl("templated-policy read -name builtin/node"), `node "{{.Name}}"`)
	aclWantText(t, acl("templated-policy preview -name builtin/service -var name:web"), `service "web-sidecar-proxy"`)
	aclWantText(t, acl("templated-policy preview -name builtin/dns"), `query_prefix ""`)
}

func TestACLAgentTokens(t *testing.T) {
	t.Parallel()
	a := harness.Server(t, aclConfig(`acl { enable_token_persistence = true, tokens { agent_recovery = "rescue" } }`))
	reader := aclToken(t, a, "reader", `key "k" { policy = "read" }`)
	a.Put("/v1/kv/k", "v").Want(200)
	a.Get("/v1/kv/k", aclNone).Want(403)
	a.Put("/v1/agent/token/default", `{"Token":"x"}`, aclHeader(reader)).Want(403, "'agent:write'")
	a.Put("/v1/agent/token/other", `{"Token":"x"}`).Want(404)

	a.CLI("acl", "set-agent-token", "-token", "rescue", "default", reader.SecretID).OK()
	a.Get("/v1/kv/k", "X-Consul-Token: rescue").Want(403, "agent-recovery")
	a.Restart().WaitLeader()
	a.Get("/v1/kv/k", aclNone).Want(200)
	a.CLI("acl", "set-agent-token", "default", "").OK()
	a.Get("/v1/kv/k", aclNone).Want(403)
	aclWantText(t, a.WholeLog()+a.Get("/v1/agent/self").Want(200).Body, "!"+reader.SecretID, "!rescue", "!"+aclRoot)
}

func TestACLDecidesWhatDNSAnswers(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, aclConfig(""))
	a.Put("/v1/agent/service/register", `{"Name":"web"}`).Want(200)
	wantCode := func(when string, want int) {
		t.Helper()
		reply, _, err := (&dns.Client{Net: "tcp", Timeout: harness.Patience}).Exchange(new(dns.Msg).SetQuestion("web.service.consul.", dns.TypeA), a.DNSAddr())
		if err != nil || reply.Rcode != want || (len(reply.Answer) > 0) != (want == dns.RcodeSuccess) {
			t.Errorf("%s: %v, %v", when, reply, err)
		}
	}
	wantCode("with no token", dns.RcodeNameError)
	token := harness.Decode[*api.ACLToken](a.Put("/v1/acl/token", `{"TemplatedPolicies":[{"TemplateName":"builtin/dns"}]}`))
	a.CLI("acl", "set-agent-token", "dns", token.SecretID).OK()
	wantCode("with the dns token", dns.RcodeSuccess)
	aclWantText(t, a.Get("/v1/catalog/services", aclNone).Want(200).Body, "!web")
	a.Do("DELETE", "/v1/acl/token/"+token.AccessorID, "").Want(200)
	wantCode("once it is deleted, which is the operator's to mend", dns.RcodeServerFailure)
}
