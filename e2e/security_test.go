package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/legate-mesh/legate/e2e/harness"
)

// TestSecureClusterGuide follows docs/security.md, with the server's file taken from the page.
func TestSecureClusterGuide(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(filepath.Join(harness.Root(t), "docs", "security.md"))
	harness.Check(t, err)
	_, rest, _ := strings.Cut(string(page), "```hcl\n")
	serverFile, _, _ := strings.Cut(rest, "```")

	dir := t.TempDir()
	var env []string
	legate := func(args ...string) harness.Result {
		return harness.Run(t, harness.Command{Args: args, Dir: dir, Env: env})
	}
	legate("tls", "ca", "create").OK()
	legate("tls", "cert", "create", "-server", "-additional-dnsname", "legate.example.com").OK()
	key := legate("keygen").OK()

	cluster := harness.NewCluster(t, 3, 0, harness.Config{})
	for _, server := range cluster.Servers {
		server.HCL = strings.NewReplacer(
			"KEY", key, "0.0.0.0", server.Host, "8501", fmt.Sprint(server.HTTPS), "dc1-server", filepath.Join(dir, "dc1-server"),
		).Replace(serverFile)
	}
	first := cluster.Start().Servers[0]

	// The name is only checked against the certificate, and never looked up.
	env = []string{"LEGATE_HTTP_ADDR=https://" + first.At(first.HTTPS), "LEGATE_CACERT=consul-agent-ca.pem", "LEGATE_TLS_SERVER_NAME=legate.example.com"}
	management := aclField(t, legate("acl", "bootstrap").OK(), "SecretID")
	legate("join-token", "create").Fails(1, "acl:write")
	env = append(env, "LEGATE_HTTP_TOKEN="+management)
	joinToken := legate("join-token", "create").OK()
	web := "X-Consul-Token: " + aclField(t, legate("acl", "token", "create", "-service-identity", "web").OK(), "SecretID")

	node := harness.New(t, harness.Config{Args: []string{"-join-token", joinToken}}).Start().WaitLeader()
	node.Put("/v1/agent/service/register", `{"Name":"web"}`).Want(403)
	node.Put("/v1/agent/service/register", `{"Name":"db"}`, web).Want(403)
	node.Put("/v1/agent/service/register", `{"Name":"web"}`, web).Want(200)
	node.Get("/v1/health/service/web", web).Want(200, node.Name)
	node.Get("/v1/agent/connect/ca/leaf/web", web).Want(200)
	node.Get("/v1/agent/connect/ca/leaf/db", web).Want(403)
	node.Get("/v1/connect/intentions/check?source=db&destination=web", web).Want(200, `"Allowed":false`)
	aclWantText(t, node.Get("/v1/health/service/web?cached").Want(200).Body, "!"+node.Name)

	for _, agent := range append(cluster.Agents(), node) {
		aclWantText(t, agent.WholeLog(), "!"+management, "!"+joinToken, "!"+key)
	}
}
