package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
	"github.com/legate-mesh/legate/internal/diagnose"
)

// doctorFinds requires that doctor, run as command, reports check with status, a detail and a cure.
func doctorFinds(t *testing.T, command harness.Command, check string, status diagnose.Status, detail string) {
	t.Helper()
	command.Args = append([]string{"doctor", "-format=json", "-idle=0"}, command.Args...)
	harness.Eventually(t, "doctor to find "+detail, func() error {
		result := harness.Run(t, command)
		var findings []diagnose.Finding
		harness.Check(t, json.Unmarshal([]byte(result.Stdout), &findings))
		if !slices.ContainsFunc(findings, func(f diagnose.Finding) bool {
			return f.Name == check && f.Status == status && strings.Contains(f.Detail, detail) && (f.Cure != "" || status == diagnose.OK)
		}) || status == diagnose.Failed && result.Status != 1 {
			return fmt.Errorf("it exits with %d, and says %s", result.Status, result.Stdout)
		}
		return nil
	})
}

// doctorIngress returns the URL of a reverse proxy to a, whose requests go through fault.
func doctorIngress(t *testing.T, a *harness.Agent, fault func(w http.ResponseWriter, r *http.Request, pass http.Handler)) string {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: a.HTTPAddr()})
	proxy.ErrorLog = log.New(t.Output(), "", 0)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fault(w, r, proxy) }))
	t.Cleanup(server.Close)
	return server.URL
}

func withEnv(command harness.Command, env ...string) harness.Command {
	command.Env = append(command.Env, env...)
	return command
}

func TestDoctorOnTheWayToTheAgent(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{})
	if out := a.CLI("doctor").OK(); strings.Contains(out, "warning") || strings.Contains(out, "unknown") {
		t.Errorf("doctor finds fault with a sound agent:\n%s", out)
	}
	at := func(address string, flags ...string) harness.Command {
		return a.Command(append(flags, "-http-addr", address)...)
	}
	through := func(fault func(http.ResponseWriter, *http.Request, http.Handler), flags ...string) harness.Command {
		return at(doctorIngress(t, a, fault), flags...)
	}
	sound := func(w http.ResponseWriter, r *http.Request, pass http.Handler) { pass.ServeHTTP(w, r) }

	doctorFinds(t, at("ftp://"+a.HTTPAddr()), "settings", diagnose.Failed, "ftp")
	doctorFinds(t, a.Command("-ca-file", "missing.pem"), "settings", diagnose.Failed, "missing.pem")
	doctorFinds(t, withEnv(a.Command(), "LEGATE_HTTP_TOKEN=a", "CONSUL_HTTP_TOKEN=b"), "settings", diagnose.Warning, "differ")
	doctorFinds(t, at(harness.Loopback(harness.Port(t))), "connection", diagnose.Failed, "connection refused")
	doctorFinds(t, at("https://"+a.HTTPAddr()), "connection", diagnose.Failed, "cannot reach")
	doctorFinds(t, at(a.HTTPAddr()+"/prefix"), "connection", diagnose.Failed, "not a Legate agent")
	doctorFinds(t, through(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(http.StatusBadGateway) }), "connection", diagnose.Failed, "502")
	doctorFinds(t, through(sound), "ingress", diagnose.OK, "passes WebSockets")
	doctorFinds(t, through(sound), "security", diagnose.Warning, "ACLs are off")
	doctorFinds(t, through(func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		r.Header.Del("Upgrade")
		pass.ServeHTTP(w, r)
	}), "ingress", diagnose.Failed, "drops the Upgrade header")
	doctorFinds(t, through(func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		ctx, cancel := context.WithTimeout(r.Context(), map[bool]time.Duration{true: time.Second, false: time.Minute}[r.URL.Query().Has("wait")])
		defer cancel()
		pass.ServeHTTP(w, r.WithContext(ctx))
	}, "-idle=20s"), "ingress", diagnose.Warning, "idle timeout")
	// A test cannot set a clock, so the date is changed on the way.
	skewed := through(func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		w.Header().Set("Date", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat))
		pass.ServeHTTP(w, r)
	})
	doctorFinds(t, skewed, "clock", diagnose.Failed, "the agent's clock")
	doctorFinds(t, skewed, "clock", diagnose.Failed, "the leader's clock")
}

func TestDoctorOnTokensAndUnsafeSettings(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{HCL: `acl { enabled = true }
		enable_script_checks = true
		connect { ca_config { root_cert_ttl = "240h", intermediate_cert_ttl = "220h" } }`})
	doctorFinds(t, a.Command("-token", "early"), "token", diagnose.Failed, "not been bootstrapped")
	root := harness.Decode[api.ACLToken](a.Put("/v1/acl/bootstrap", "")).SecretID
	brief := harness.Decode[api.ACLToken](a.Put("/v1/acl/token", `{"ExpirationTTL":"10m"}`, "X-Consul-Token: "+root)).SecretID
	doctorFinds(t, a.Command(), "token", diagnose.Warning, "no token is set")
	doctorFinds(t, a.Command("-token", "wrong"), "token", diagnose.Failed, "unknown")
	doctorFinds(t, a.Command("-token", brief), "token", diagnose.Warning, "expires in")
	doctorFinds(t, a.Command(), "security", diagnose.Warning, "default policy is allow")
	doctorFinds(t, a.Command(), "security", diagnose.Warning, "script checks")
	doctorFinds(t, a.Command(), "certificates", diagnose.Warning, "the mesh's root expires")
}

func TestDoctorOnCertificates(t *testing.T) {
	t.Parallel()
	dir, port := t.TempDir(), harness.Port(t)
	for _, args := range [][]string{{"tls", "ca", "create"}, {"tls", "cert", "create", "-server", "-days=2"}, {"tls", "cert", "create", "-cli", "-days=2"}} {
		harness.Run(t, harness.Command{Args: args, Dir: dir}).OK()
	}
	ca := filepath.Join(dir, "consul-agent-ca.pem")
	a := harness.Dev(t, harness.Config{HCL: fmt.Sprintf(`ports { https = %d }
		addresses { https = "127.0.0.1" }
		tls { https { cert_file = "%[2]s.pem", key_file = "%[2]s-key.pem" } }`, port, filepath.Join(dir, "dc1-server-consul-0"))})
	https := "https://" + harness.Loopback(port)
	doctorFinds(t, a.Command(), "certificates", diagnose.Warning, "the agent's TLS files expires")
	doctorFinds(t, a.Command("-http-addr", https, "-ca-file", ca), "certificates", diagnose.Warning, "the HTTPS certificate")
	own := filepath.Join(dir, "dc1-cli-consul-0")
	doctorFinds(t, a.Command("-http-addr", https, "-ca-file", ca, "-client-cert", own+".pem", "-client-key", own+"-key.pem"), "certificates", diagnose.Warning, "this command's client certificate")
	doctorFinds(t, a.Command("-http-addr", https), "connection", diagnose.Failed, "certificate")
	doctorFinds(t, a.Command("-http-addr", harness.Loopback(port)), "connection", diagnose.Failed, "expects HTTPS")
	doctorFinds(t, a.Command("-ca-file", ca), "settings", diagnose.Warning, "have no effect")
	doctorFinds(t, withEnv(a.Command("-http-addr", https), "CONSUL_HTTP_SSL_VERIFY=false"), "settings", diagnose.Warning, "not verified")
}

func TestDoctorOnAFailingCluster(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, 0, harness.Config{HCL: `performance { rpc_hold_timeout = "500ms" }`})
	client := cluster.NewClient().Start().WaitLeader()
	leader, followers := cluster.Leader(), cluster.Followers()
	doctorFinds(t, client.Command(), "quorum", diagnose.OK, "of which 1 may fail")
	doctorFinds(t, leader.Command("-min-free-mib=1000000000000"), "disk", diagnose.Failed, "free space")
	free := harness.Decode[struct{ Disk struct{ Free uint64 } }](leader.Get("/v1/agent/host")).Disk.Free >> 20
	doctorFinds(t, leader.Command(fmt.Sprint("-min-free-mib=", 3*free)), "disk", diagnose.Warning, "free space")
	followers[0].Kill()
	doctorFinds(t, leader.Command(), "quorum", diagnose.Warning, followers[0].Name+" is down")
	doctorFinds(t, leader.Command(), "quorum", diagnose.Warning, "the loss of one more server")
	followers[1].Kill()
	doctorFinds(t, leader.Command(), "quorum", diagnose.Failed, "no leader")
	leader.Kill()
	doctorFinds(t, client.Command(), "link", diagnose.Failed, "no link")
}
