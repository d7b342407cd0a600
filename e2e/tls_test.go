package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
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

func TestAReloadReachesEveryListener(t *testing.T) {
	t.Parallel()
	live, next := tlsMakeFiles(t), tlsMakeFiles(t)
	files := func(directory string) string {
		return fmt.Sprintf(`tls {
			defaults { ca_file = "%[1]s/consul-agent-ca.pem", cert_file = "%[1]s/dc1-server-consul-0.pem", key_file = "%[1]s/dc1-server-consul-0-key.pem" }
			internal_rpc { verify_incoming = true, verify_outgoing = true }
		}`+"\n", directory)
	}
	server := harness.New(t, harness.Config{Args: []string{"-server", "-bootstrap"}})
	server.HCL = files(live) + fmt.Sprintf("ports { https = %d, grpc_tls = %d }", server.HTTPS, server.GRPCTLS)
	server.Start().WaitLeader()

	authority, err := os.ReadFile(filepath.Join(next, "consul-agent-ca.pem"))
	harness.Check(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	showsNext := func(port int) error {
		conn, err := tls.Dial("tcp", server.At(port), &tls.Config{RootCAs: roots, ServerName: "localhost", NextProtos: []string{"h2"}})
		if err != nil {
			return err
		}
		return conn.Close()
	}
	if showsNext(server.HTTPS) == nil || showsNext(server.GRPCTLS) == nil {
		t.Fatal("the old certificate passes for the new one")
	}
	linked := joinWith(t, server, files(live))
	membersWaitReady(t, linked)

	for _, name := range []string{"consul-agent-ca.pem", "dc1-server-consul-0.pem", "dc1-server-consul-0-key.pem"} {
		harness.Check(t, os.Rename(filepath.Join(next, name), filepath.Join(live, name)))
	}
	server.Signal(syscall.SIGHUP)
	server.WaitLog("reloaded the configuration")
	harness.Check(t, showsNext(server.HTTPS))
	harness.Check(t, showsNext(server.GRPCTLS))
	newcomer := joinWith(t, server, files(live)) // it has only the new CA and certificate
	membersBecome(t, server, membersAlive(server, linked, newcomer))
}
