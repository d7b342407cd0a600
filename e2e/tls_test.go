package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/legate-mesh/legate/e2e/harness"
)

// tlsMakeFiles runs the tls commands in a new directory, and returns it.
func tlsMakeFiles(t *testing.T) string {
	t.Helper()
	directory := t.TempDir()
	for _, args := range []string{"ca create -name-constraint", "cert create -server", "cert create -cli"} {
		harness.Run(t, harness.Command{Dir: directory, Args: strings.Fields("tls " + args)}).OK()
	}
	return directory
}

func TestTLSCommandsOverwriteNothing(t *testing.T) {
	t.Parallel()
	directory := tlsMakeFiles(t)
	run := func(args string) harness.Result {
		return harness.Run(t, harness.Command{Dir: directory, Args: strings.Fields("tls " + args)})
	}
	run("ca create").Fails(1, "consul-agent-ca.pem already exists.")
	run("cert create").Fails(1, "Please provide either -server, -client, or -cli")
	run("cert create -client -additional-dnsname=example.test").Fails(1, "no peer would accept")
	run("cert create -server").OK()
	if info, err := os.Stat(filepath.Join(directory, "dc1-server-consul-1-key.pem")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the second server's key is %v, %v", info, err)
	}
}

func TestHTTPSWithReloadAndAUnixSocket(t *testing.T) {
	t.Parallel()
	live, next := tlsMakeFiles(t), tlsMakeFiles(t)
	// A socket's path is limited to about 100 bytes, which a test's own directory may exceed.
	sockets, err := os.MkdirTemp("", "legate") //nolint:usetesting // see above
	harness.Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(sockets) })
	socket := "unix://" + filepath.Join(sockets, "http.sock")

	agent := harness.New(t, harness.Config{Args: []string{"-dev"}})
	agent.HCL = fmt.Sprintf(`
		ports { https = %d }
		addresses { http = "%s %s" }
		tls { https {
			ca_file = "%[4]s/consul-agent-ca.pem"
			cert_file = "%[4]s/dc1-server-consul-0.pem"
			key_file = "%[4]s/dc1-server-consul-0-key.pem"
			verify_incoming = true
		} }`, agent.HTTPS, agent.Host, socket, live)
	agent.Start().WaitLeader()
	info := func(directory string, more ...string) harness.Result {
		return agent.CLI(append([]string{
			"info", "-http-addr=https://" + agent.At(agent.HTTPS), "-tls-server-name=localhost", "-ca-file=" + directory + "/consul-agent-ca.pem",
		}, more...)...)
	}
	identity := func(directory string) []string {
		return []string{"-client-cert=" + directory + "/dc1-cli-consul-0.pem", "-client-key=" + directory + "/dc1-cli-consul-0-key.pem"}
	}
	info(live, identity(live)...).OK()
	info(live).Fails(1)
	info(next, identity(next)...).Fails(1, "certificate")

	for range 3 {
		agent.CLI("info", "-http-addr="+agent.At(agent.HTTPS)).Fails(1, "https://")
	}
	agent.WaitLog("plain text to a TLS port")
	if n := strings.Count(agent.Log(), "plain text"); n != 1 {
		t.Errorf("plain text on the TLS port was logged %d times", n)
	}

	for _, name := range []string{"consul-agent-ca.pem", "dc1-server-consul-0.pem", "dc1-server-consul-0-key.pem"} {
		data, err := os.ReadFile(filepath.Join(next, name))
		harness.Check(t, err)
		harness.Check(t, os.WriteFile(filepath.Join(live, name), data, 0o600))
	}
	agent.CLI("reload", "-http-addr="+socket).OK()
	info(next, identity(next)...).OK()
	info(next, identity(live)...).Fails(1)
}
