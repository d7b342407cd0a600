package e2e

import (
	"crypto/ed25519"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
)

// aclIssuer signs JWTs and serves its key, as a Nomad server does.
type aclIssuer struct {
	*httptest.Server
	t   *testing.T
	key atomic.Pointer[jose.JSONWebKey]
}

func newACLIssuer(t *testing.T) *aclIssuer {
	issuer := &aclIssuer{t: t}
	issuer.rotate("first")
	issuer.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{issuer.key.Load().Public()}})
	}))
	t.Cleanup(issuer.Close)
	return issuer
}

func (i *aclIssuer) rotate(id string) {
	_, private, err := ed25519.GenerateKey(nil)
	harness.Check(i.t, err)
	i.key.Store(&jose.JSONWebKey{Key: private, KeyID: id})
}

func (i *aclIssuer) sign(life time.Duration, claims map[string]any) string {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: i.key.Load()}, nil)
	harness.Check(i.t, err)
	standard := jwt.Claims{Subject: "job/web", Audience: jwt.Audience{"consul.io"}, Expiry: jwt.NewNumericDate(time.Now().Add(life))}
	signed, err := jwt.Signed(signer).Claims(standard).Claims(claims).Serialize()
	harness.Check(i.t, err)
	return signed
}

// install writes the auth method "nomad" and the rules that `nomad setup consul` makes.
func (i *aclIssuer) install(a *harness.Agent) {
	config := api.OIDCAuthMethodConfig{
		JWKSURL: i.URL, JWTSupportedAlgs: []string{"EdDSA"}, BoundAudiences: []string{"consul.io"},
		ClaimMappings: map[string]string{"nomad_namespace": "nomad_namespace", "nomad_service": "nomad_service"},
	}
	file := harness.WriteFile(i.t, "config.json", aclJSON(i.t, config.RenderToConfig()))
	a.CLI("acl", "auth-method", "create", "-name=nomad", "-type=jwt", "-max-token-ttl=1h", "-config=@"+file).OK()
	a.CLI("acl", "binding-rule", "create", "-method=nomad", `-selector="nomad_service" in value`, "-bind-name=${value.nomad_service}").OK()
	a.CLI("acl", "binding-rule", "create", "-method=nomad", `-selector="nomad_service" not in value`,
		"-bind-type=role", "-bind-name=nomad-${value.nomad_namespace}-tasks").OK()
}

func aclLogin(a *harness.Agent, method, bearer string) harness.Response {
	return a.Do("POST", "/v1/acl/login", fmt.Sprintf(`{"AuthMethod":%q,"BearerToken":%q}`, method, bearer), "X-Consul-Token: long-gone")
}

func TestACLLoginWithAJWT(t *testing.T) {
	t.Parallel()
	a, issuer := harness.Dev(t, aclConfig("")), newACLIssuer(t)
	issuer.install(a)
	service, task := map[string]any{"nomad_service": "web"}, map[string]any{"nomad_namespace": "default"}

	bearer, sink := harness.WriteFile(t, "jwt", issuer.sign(time.Hour, service)+"\n"), filepath.Join(t.TempDir(), "token")
	a.CLI("login", "-method=nomad", "-bearer-token-file="+bearer, "-token-sink-file="+sink, "-meta=task=1").OK()
	if info, err := os.Stat(sink); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the sink: %v, %v", info, err)
	}
	aclWantText(t, a.CLI("acl", "token", "read", "-self", "-token-file="+sink).OK(), "web (", `via login: {"task":"1"}`, "Expiration Time")
	a.CLI("logout", "-token-file="+sink).OK()
	a.CLI("logout", "-token-file="+sink).Fails(1, "ACL not found")
	a.CLI("logout").Fails(1, "not created by a login")
	a.CLI("login", "-method=nomad", "-bearer-token-file="+bearer, "-token-sink-file="+filepath.Join(bearer, "x")).Fails(1, "file sink")
	aclWantText(t, a.Get("/v1/acl/tokens?authmethod=nomad").Want(200).Body, "!AccessorID")

	aclLogin(a, "nomad", issuer.sign(time.Hour, task)).Want(403, "role nomad-default-tasks")
	a.Put("/v1/acl/role", `{"Name":"nomad-default-tasks"}`).Want(200)
	issuer.rotate("second")
	token := harness.Decode[*api.ACLToken](aclLogin(a, "nomad", issuer.sign(time.Hour, task)))
	aclLogin(a, "nomad", issuer.sign(-time.Hour, service)).Want(403, "expired")
	aclLogin(a, "nomad", issuer.sign(time.Hour, map[string]any{"aud": "vault.io"})).Want(403, "audience")
	aclLogin(a, "other", "x").Want(403, "ACL not found")

	rule := harness.Decode[[]api.ACLBindingRule](a.Get("/v1/acl/binding-rules"))[0]
	aclWantText(t, a.CLI("acl", "binding-rule", "update", "-id="+rule.ID[:12], "-description=edited").OK(), "edited", rule.Selector)
	a.CLI("acl", "binding-rule", "delete", "-id="+rule.ID).OK()
	aclWantText(t, a.CLI("acl", "auth-method", "update", "-name=nomad", "-description=edited").OK(), "edited", issuer.URL, "1h0m0s")

	issuer.Close()
	issuer.rotate("third")
	aclLogin(a, "nomad", issuer.sign(time.Hour, service)).Want(500, "JWKSURL", "try again")
	a.CLI("acl", "auth-method", "update", "-name=nomad").Fails(1, "error checking JWKSURL")

	a.CLI("acl", "auth-method", "delete", "-name=nomad").OK()
	a.Get("/v1/acl/token/self", aclHeader(token)).Want(403)
	if rest := a.CLI("acl", "binding-rule", "list").OK() + a.CLI("acl", "auth-method", "list").OK(); rest != "" {
		t.Errorf("left behind: %s", rest)
	}
}

func TestACLLoginFromKubernetes(t *testing.T) {
	t.Parallel()
	kubernetes := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review struct{ Spec struct{ Token string } }
		if json.NewDecoder(r.Body).Decode(&review) != nil {
			http.NotFound(w, r)
			return
		}
		_, _ = fmt.Fprintf(w, `{"status":{"authenticated":%t,"user":{"username":"system:serviceaccount:%s"}}}`,
			strings.Contains(review.Spec.Token, ":"), review.Spec.Token)
	}))
	defer kubernetes.Close()
	ca := harness.WriteFile(t, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: kubernetes.Certificate().Raw})))
	a := harness.Dev(t, aclConfig(""))
	a.CLI("acl", "auth-method", "create", "-name=k8s", "-type=kubernetes",
		"-kubernetes-host="+kubernetes.URL, "-kubernetes-ca-cert=@"+ca, "-kubernetes-service-account-jwt=a.b.c").OK()
	a.CLI("acl", "binding-rule", "create", "-method=k8s", "-selector=serviceaccount.namespace==prod", "-bind-name=${serviceaccount.name}").OK()

	aclLogin(a, "k8s", "prod:web").Want(200, `"ServiceName":"web"`)
	aclLogin(a, "k8s", "test:web").Want(403, "no binding rule")
	aclLogin(a, "k8s", "forged").Want(403, "does not accept")
}

func TestAuditLog(t *testing.T) {
	t.Parallel()
	config := aclConfig(`audit { enabled = true }`)
	config.Name = "audited"
	a, issuer := harness.Server(t, config), newACLIssuer(t)
	issuer.install(a)
	bearer := issuer.sign(time.Hour, map[string]any{"nomad_service": "web"})
	token := harness.Decode[*api.ACLToken](aclLogin(a, "nomad", bearer))
	root := harness.Decode[*api.ACLToken](a.Get("/v1/acl/token/self"))
	a.Put("/v1/agent/service/register", `{"Name":"web","Meta":{"key":"private"}}`, aclHeader(token)).Want(200)
	a.Get("/v1/kv/db?token="+token.SecretID, aclNone).Want(403)
	a.Put("/v1/kv/db", "private").Want(200)
	a.Put("/v1/txn", `[{"KV":{"Verb":"delete","Key":"db"}}]`).Want(200)
	a.Get("/v1/kv/unlogged").Want(404)
	a.Do("DELETE", "/v1/acl/token/"+token.SecretID, "").Want(200) // the secret, by mistake
	a.Put("/v1/agent/token/dns", `{"Token":"private"}`).Want(200)
	a.Do("POST", "/v1/acl/logout", "", aclHeader(token)).Want(200)
	for range 100 {
		a.Get("/v1/kv/db", aclHeader(token)).Want(403)
	}
	a.Stop()

	data, err := os.ReadFile(filepath.Join(a.DataDir, "audit", "audit.json"))
	harness.Check(t, err)
	aclWantText(t, string(data), "!"+token.SecretID, "!"+aclRoot, "!"+bearer, "!private", "!unlogged")
	var events []string
	for line := range strings.Lines(string(data)) {
		var e struct {
			Time                         time.Time
			Type, Accessor, Node, Source string
			Path, Reason                 string
			Object                       map[string]string
		}
		harness.Check(t, json.Unmarshal([]byte(line), &e))
		if e.Time.IsZero() || e.Node != "audited" || e.Source == "" {
			t.Errorf("no time, node or source: %s", line)
		}
		events = append(events, strings.NewReplacer(root.AccessorID, "ROOT", token.AccessorID, "WEB").
			Replace(fmt.Sprintf("%s %s %s %v %s", e.Type, e.Accessor, e.Path, e.Object, e.Reason)))
	}
	want := []string{
		"login  /v1/acl/login map[AccessorID:WEB AuthMethod:nomad Subject:job/web] ",
		"change WEB /v1/agent/service/register map[Name:web] ",
		`denial WEB /v1/kv/db map[] Permission denied: token with AccessorID 'WEB' lacks permission 'key:read' on "db"`,
		"change ROOT /v1/kv/db map[] ",
		"change ROOT /v1/txn map[KV[0]:delete db] ",
		"change ROOT /v1/acl/token/ map[] ",
		"change ROOT /v1/agent/token/dns map[] ",
		"logout WEB /v1/acl/logout map[] ",
		"unknown-token  /v1/kv/db map[] ACL not found",
	}
	// A slow machine may let a second unknown token through, but never a hundred.
	if got := slices.Compact(slices.Clone(events[3:])); !slices.Equal(got, want) || len(events) > 20 {
		t.Errorf("got:\n%s", strings.Join(events, "\n"))
	}
}

func TestAuditLogOfARelayedRequest(t *testing.T) {
	t.Parallel()
	cluster, client := aclCluster(t, 1, "audit { enabled = true }")
	server := cluster.Servers[0]
	server.HCL += "\naudit { enabled = true }"
	server.Restart().WaitLeader()
	client.WaitLeader()
	writer := aclToken(t, server, "writer", `key "a" { policy = "write" }`)
	client.Put("/v1/kv/a", "1", aclHeader(writer)).Want(200)
	client.Put("/v1/kv/b", "1", aclHeader(writer)).Want(403)
	for _, agent := range []*harness.Agent{client, server} {
		agent.Stop()
		data, err := os.ReadFile(filepath.Join(agent.DataDir, "audit", "audit.json"))
		harness.Check(t, err)
		caller := fmt.Sprintf(`"accessor":%q,"node":%q`, writer.AccessorID, client.Name)
		aclWantText(t, string(data), `"type":"change",`+caller, `"type":"denial",`+caller, "!"+writer.SecretID)
	}
}
