package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
)

const (
	caRootsPath  = "/v1/agent/connect/ca/roots"
	caLeafPath   = "/v1/agent/connect/ca/leaf/web"
	caConfigPath = "/v1/connect/ca/configuration"
	// caDenyByDefault turns ACLs on, with the management token "root".
	caDenyByDefault = `acl {
		enabled = true
		default_policy = "deny"
		tokens { initial_management = "root" }
	}`
)

func caRoots(a *harness.Agent) api.CARootList {
	return harness.Decode[api.CARootList](a.Get(caRootsPath))
}

func caLeaf(a *harness.Agent) api.LeafCert { return harness.Decode[api.LeafCert](a.Get(caLeafPath)) }

func caActivePool(roots api.CARootList) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, root := range roots.Roots {
		if root.Active {
			pool.AppendCertsFromPEM([]byte(root.RootCertPEM))
		}
	}
	return pool
}

// caSignedByActive checks that the leaf matches its key, and was signed by the active root itself.
func caSignedByActive(leaf api.LeafCert, roots api.CARootList) error {
	pair, err := tls.X509KeyPair([]byte(leaf.CertPEM), []byte(leaf.PrivateKeyPEM))
	if err == nil {
		_, err = pair.Leaf.Verify(x509.VerifyOptions{Roots: caActivePool(roots)})
	}
	return err
}

// caPark starts a blocking read of what path now holds, and returns how to get its answer.
func caPark(t *testing.T, a *harness.Agent, path string, headers ...string) func() harness.Response {
	t.Helper()
	path = fmt.Sprintf("%s?index=%d&wait=%s", path, a.Get(path, headers...).Want(200).Index(), harness.Patience)
	var response harness.Response
	done := make(chan error, 1)
	go func() {
		var err error
		response, err = a.Try(t.Context(), http.MethodGet, path, "", headers...)
		done <- err
	}()
	return func() harness.Response {
		t.Helper()
		harness.Check(t, <-done)
		return response
	}
}

func caToken(t *testing.T, a *harness.Agent, rules string) (token *api.ACLToken, header string) {
	t.Helper()
	policy, _, err := a.API().ACL().PolicyCreate(&api.ACLPolicy{Name: fmt.Sprint("p", time.Now().UnixNano()), Rules: rules}, nil)
	harness.Check(t, err)
	token, _, err = a.API().ACL().TokenCreate(&api.ACLToken{Policies: []*api.ACLLink{{ID: policy.ID}}}, nil)
	harness.Check(t, err)
	return token, "X-Consul-Token: " + token.SecretID
}

func TestCARotationWakesWatchersAndOutlivesACrash(t *testing.T) {
	t.Parallel()
	a := harness.Server(t, harness.Config{})
	before, first := caRoots(a), caLeaf(a)
	harness.Check(t, caSignedByActive(first, before))
	if again := caLeaf(a); again.SerialNumber != first.SerialNumber {
		t.Error("a second request got another leaf")
	}

	// What get-config prints changes nothing when it is written back, however an editor saved it.
	saved := "\uFEFF" + strings.ReplaceAll(a.CLI("connect", "ca", "get-config").OK(), "\n", "\r\n")
	a.CLI("connect", "ca", "set-config", "-config-file", harness.WriteFile(t, "ca.json", saved)).OK()
	for body, want := range map[string]string{
		`{"Provider":"vault"}`:                                     "Provider",
		`{"Provider":"consul","Config":{"LeafCertTTL":"soon"}}`:    "LeafCertTTL",
		`{"Provider":"consul","Config":{"LeafTTL":"1h"}}`:          "LeafTTL",
		`{"Provider":"consul","Config":{"PrivateKey":"nonsense"}}`: "PrivateKey",
	} {
		a.Put(caConfigPath, body).Want(400, want)
	}
	a.Get("/v1/agent/connect/ca/leaf/").Want(400, "service name")
	if got := caRoots(a); got.ActiveRootID != before.ActiveRootID {
		t.Fatal("the root changed")
	}

	newRoots, newLeaf := caPark(t, a, caRootsPath), caPark(t, a, caLeafPath)
	a.Put(caConfigPath, `{"Provider":"consul","Config":{"PrivateKeyType":"ec","PrivateKeyBits":384}}`).Want(200)
	after := harness.Decode[api.CARootList](newRoots())
	if len(after.Roots) != 2 || after.ActiveRootID == before.ActiveRootID || after.TrustDomain != before.TrustDomain {
		t.Fatalf("after the rotation: %+v", after)
	}
	harness.Check(t, caSignedByActive(harness.Decode[api.LeafCert](newLeaf()), after))
	a.Get("/v1/connect/ca/roots?pem=true").Want(200, after.Roots[0].RootCertPEM+after.Roots[1].RootCertPEM)

	a.CLI("connect", "ca", "rotate").OK()
	last, lastLeaf := caRoots(a), caLeaf(a)
	harness.Check(t, caSignedByActive(lastLeaf, last))

	a.Kill()
	a.Start().WaitLeader()
	if got := caRoots(a); got.ActiveRootID != last.ActiveRootID || len(got.Roots) != 3 {
		t.Errorf("after the crash: %+v", got)
	}
	if index := a.Get(caLeafPath).Index(); index <= lastLeaf.ModifyIndex {
		t.Errorf("the leaf's index went from %d to %d", lastLeaf.ModifyIndex, index)
	}
	if log := a.WholeLog(); strings.Contains(log, "PRIVATE KEY") || strings.Contains(log, "[ERROR]") {
		t.Error("the log holds a key or an error")
	}
}

func TestCAReplacesAnExpiredLeafAndRoot(t *testing.T) {
	t.Parallel()
	a := harness.Server(t, harness.Config{HCL: `connect { ca_config { leaf_cert_ttl = "3s", root_cert_ttl = "9s" } }`})
	first := caRoots(a)
	harness.Eventually(t, "the root to be replaced by itself", func() error {
		if caRoots(a).ActiveRootID == first.ActiveRootID {
			return errors.New("it is still active")
		}
		return nil
	})
	caLeaf(a)

	// The agent sleeps through the end of its leaf and of every root.
	roots := caRoots(a).Roots
	a.Pause()
	time.Sleep(time.Until(*roots[len(roots)-1].NotAfter))
	a.Resume()
	if leaf := caLeaf(a); !leaf.ValidBefore.After(*roots[len(roots)-1].NotAfter) {
		t.Errorf("got a leaf that expired at %v", leaf.ValidBefore)
	}
	a.Put(caConfigPath, `{"Provider":"consul","Config":{"Rotate":true}}`).Want(200)
	harness.Check(t, caSignedByActive(caLeaf(a), caRoots(a)))
}

func TestCAChecksTheTokenOfEveryLeafRequest(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{HCL: caDenyByDefault, Token: "root"})
	const anonymous = "X-Consul-Token: "
	token, asWeb := caToken(t, a, `service "web" { policy = "write" }`)
	_, asReader := caToken(t, a, `service "web" { policy = "read" }
		operator = "read"`)
	a.Get(caRootsPath, anonymous).Want(200)
	a.Get(caLeafPath, asWeb).Want(200)
	a.Get(caLeafPath, asReader).Want(403, "service:write")
	a.Get("/v1/agent/connect/ca/leaf/db", asWeb).Want(403, `"db"`)
	a.Get(caConfigPath, asReader).Want(403, "operator:write")
	a.Put(caConfigPath, `{"Provider":"consul"}`, asReader).Want(403, "operator:write")

	parked := caPark(t, a, caLeafPath, asWeb)
	_, err := a.API().ACL().TokenDelete(token.AccessorID, nil)
	harness.Check(t, err)
	parked().Want(403, "ACL not found")
	a.Get(caLeafPath, asWeb).Want(403, "ACL not found")
}

func TestCAWithTheMeshOffFailsAtOnceAndStaysIdle(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t, 1, 1, harness.Config{HCL: "enable_debug = true"})
	server := c.Servers[0]
	server.HCL += "\nconnect { enabled = false }"
	for _, a := range c.Start().Agents() {
		refused := func() {
			for _, path := range []string{caLeafPath, caLeafPath + "?index=5", caRootsPath + "?index=999", "/v1/connect/ca/roots", caConfigPath} {
				began := time.Now()
				a.Get(path).Want(500, "Connect must be enabled", "connect.enabled")
				if took := time.Since(began); took > 5*time.Second {
					t.Errorf("%s took %v", path, took)
				}
			}
		}
		refused()
		goroutines, log := a.Goroutines(), a.Log()
		for range 20 {
			refused()
		}
		harness.Throughout(t, time.Second, "a quiet log", func() error {
			if grown := strings.TrimPrefix(a.Log(), log); strings.Contains(grown, "[WARN]") || strings.Contains(grown, "[ERROR]") {
				return errors.New(grown)
			}
			return nil
		})
		harness.Eventually(t, "no more goroutines", func() error {
			if now := a.Goroutines(); now > goroutines {
				return fmt.Errorf("%d, from %d", now, goroutines)
			}
			return nil
		})
		if got := strings.Count(a.Log(), "connect.enabled"); got != 1 {
			t.Errorf("%s logged it %d times", a.Name, got)
		}
	}

	server.HCL = "enable_debug = true"
	server.Restart().WaitLeader()
	harness.Eventually(t, "a leaf, once the mesh is on", func() error { return c.Clients[0].Get(caLeafPath).Is(200) })
}

func TestCAIssuesAClientItsHTTPSCertificate(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	harness.Run(t, harness.Command{Dir: dir, Args: []string{"tls", "ca", "create"}}).OK()
	harness.Run(t, harness.Command{Dir: dir, Args: []string{"tls", "cert", "create", "-server"}}).OK()
	c := harness.NewCluster(t, 1, 1, harness.Config{HCL: fmt.Sprintf("ca_file = %q\n", filepath.Join(dir, "consul-agent-ca.pem"))})
	server, client := c.Servers[0], c.Clients[0]
	server.HCL += fmt.Sprintf(`cert_file = %q
		key_file = %q
		verify_incoming_rpc = true
		verify_server_hostname = true
		auto_encrypt { allow_tls = true }`, filepath.Join(dir, "dc1-server-consul-0.pem"), filepath.Join(dir, "dc1-server-consul-0-key.pem"))
	client.HCL += fmt.Sprintf(`ports { https = %d }
		auto_encrypt { tls = true, dns_san = ["client.example.com"] }`, client.HTTPS)
	c.Start()
	for range 2 {
		dialer := tls.Dialer{Config: &tls.Config{RootCAs: caActivePool(caRoots(server)), ServerName: "client.example.com"}}
		harness.Eventually(t, "a certificate from the active root", func() error {
			conn, err := dialer.DialContext(t.Context(), "tcp", client.At(client.HTTPS))
			if err != nil {
				return err
			}
			return conn.Close()
		})
		// The next certificate has to come over a new link.
		server.Restart().WaitLeader()
		server.CLI("connect", "ca", "rotate").OK()
	}
	roots := harness.WriteFile(t, "roots.pem", server.Get("/v1/connect/ca/roots?pem=true").Want(200).Body)
	harness.CLI(t, "connect", "ca", "get-config", "-http-addr", "https://"+client.At(client.HTTPS), "-ca-file", roots, "-tls-server-name", "localhost").OK()
}
