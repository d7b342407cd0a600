//go:build interop

package e2e

import (
	"fmt"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/legate-mesh/legate/e2e/harness"
)

// natIngress is where every site finds nginx.
const natIngress = "198.51.100.1"

// natWorld is the public network of a test that harness.Isolated runs: servers
// on its loopback, and nginx in front of them with a timeout of 10 s and a prefix.
type natWorld struct {
	t       *testing.T
	cluster *harness.Cluster
	nginx   *ingress
	sites   int
}

func newNATWorld(t *testing.T, servers int) *natWorld {
	t.Helper()
	w := &natWorld{t: t, cluster: harness.StartCluster(t, servers, 0, harness.Config{HCL: memberEncrypt + memberACLs, Token: memberRoot})}
	// ssh and sshd need the test's user in the password file.
	passwd := harness.WriteFile(t, "passwd", fmt.Sprintf("tester:*:%d:%d::%s:/bin/sh\n", os.Getuid(), os.Getgid(), t.TempDir()))
	natMachine{t: t, pid: os.Getpid()}.sh("ip address add %s/32 dev lo; mount --bind %s /etc/passwd", natIngress, passwd)
	w.nginx = &ingress{t: t, dir: t.TempDir(), port: harness.Port(t), servers: w.cluster.Servers}
	for _, args := range []string{"ca create", "cert create -server -additional-ipaddress=" + natIngress} {
		harness.Run(t, harness.Command{Dir: w.nginx.dir, Args: strings.Fields("tls " + args)}).OK()
	}
	w.configure().start()
	return w
}

func (w *natWorld) configure(edits ...string) *ingress {
	return w.nginx.configure(append([]string{
		"listen 127.0.0.1", "listen 0.0.0.0", "11m", "10s", "location / {", "location /legate/ {", "proxy_pass http://legate;", "proxy_pass http://legate/;",
	}, edits...)...)
}

func (w *natWorld) url() string { return fmt.Sprintf("https://%s:%d/legate", natIngress, w.nginx.port) }

// operator returns a legate command that goes through the ingress.
func (w *natWorld) operator(args ...string) harness.Command {
	return harness.Command{Args: args, Env: []string{"LEGATE_HTTP_ADDR=" + w.url(), "LEGATE_CACERT=" + w.nginx.caFile(), "LEGATE_HTTP_TOKEN=" + memberRoot}}
}

func (w *natWorld) forward(target string, port int) forwarder {
	w.t.Helper()
	return forwardReady(w.t, harness.Start(w.t, w.operator("port-forward", target, fmt.Sprint("0:", port))))
}

// A natMachine is a network namespace.
type natMachine struct {
	t   *testing.T
	pid int
}

func newNATMachine(t *testing.T) natMachine {
	t.Helper()
	holder := harness.Start(t, harness.Command{Path: harness.Tool(t, "unshare"), Args: []string{"--net", "sh", "-c", "echo made; exec sleep 600"}})
	holder.WaitLog("made")
	m := natMachine{t: t, pid: holder.PID()}
	m.sh("ip link set lo up")
	return m
}

func (m natMachine) wrap() []string {
	return []string{harness.Tool(m.t, "nsenter"), fmt.Sprintf("--net=/proc/%d/ns/net", m.pid)}
}

// on makes c run on the machine.
func (m natMachine) on(c harness.Command) harness.Command {
	if c.Path == "" {
		c.Path = harness.Binary(m.t)
	}
	c.Path, c.Args = m.wrap()[0], slices.Concat(m.wrap()[1:], []string{c.Path}, c.Args)
	return c
}

func (m natMachine) sh(format string, args ...any) {
	m.t.Helper()
	harness.Run(m.t, m.on(harness.Command{Path: "sh", Args: []string{"-ec", "PATH=$PATH:/usr/sbin:/sbin; " + fmt.Sprintf(format, args...)}})).OK()
}

// plug wires another machine to this one, which becomes its gateway at NETWORK.1.
func (m natMachine) plug(other natMachine, device, network string, host int) {
	m.t.Helper()
	m.sh("ip link add name %[1]s type veth peer name uplink netns %[2]d; ip address add %[3]s.1/24 dev %[1]s; ip link set %[1]s up", device, other.pid, network)
	other.sh("ip address add %[1]s.%[2]d/24 dev uplink; ip link set uplink up; ip route add default via %[1]s.1", network, host)
}

// natWithin runs open on a thread of the machine. The sockets that it makes stay there.
func natWithin[T any](m natMachine, open func() (T, error)) (result T, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		var there, home *os.File
		if there, err = os.Open(fmt.Sprintf("/proc/%d/ns/net", m.pid)); err != nil {
			return
		}
		defer func() { _ = there.Close() }()
		if home, err = os.Open("/proc/thread-self/ns/net"); err != nil {
			return
		}
		defer func() { _ = home.Close() }()
		if err = unix.Setns(int(there.Fd()), unix.CLONE_NEWNET); err == nil {
			result, err = open()
		}
		// A thread that stayed locked would end, and take with it the programs that it had started.
		if unix.Setns(int(home.Fd()), unix.CLONE_NEWNET) == nil {
			runtime.UnlockOSThread()
		}
	}()
	<-done
	return result, err
}

func (m natMachine) listen(address string) net.Listener {
	m.t.Helper()
	listener, err := natWithin(m, func() (net.Listener, error) { return net.Listen("tcp", address) })
	harness.Check(m.t, err)
	return listener
}

func (m natMachine) dialEcho(address string) (*harness.EchoConn, error) {
	conn, err := natWithin(m, func() (net.Conn, error) { return net.DialTimeout("tcp", address, time.Second) })
	if err != nil {
		return nil, err
	}
	m.t.Cleanup(func() { _ = conn.Close() })
	return harness.Greeted(conn)
}

// A natSite is a node at LAN.10, behind a router of its own that masquerades and lets nothing in.
type natSite struct {
	natMachine
	agent *harness.Agent
}

const natRules = `table ip site {
	chain out { type nat hook postrouting priority 100; oifname "uplink" masquerade; }
	chain in { type filter hook forward priority 0; iifname "uplink" ct state new drop; }
}
`

func (w *natWorld) site(name, lan string, flags ...string) natSite {
	t := w.t
	t.Helper()
	w.sites++
	router, node := newNATMachine(t), newNATMachine(t)
	natMachine{t: t, pid: os.Getpid()}.plug(router, fmt.Sprint("site", w.sites), fmt.Sprint("100.64.", w.sites), 2)
	router.plug(node, "lan", lan, 10)
	router.sh("echo 1 >/proc/sys/net/ipv4/ip_forward; %s -f %s", harness.Tool(t, "nft"), harness.WriteFile(t, "rules", natRules))

	token := joinToken(w.cluster.Servers[0], "-address", w.url(), "-ca-file", w.nginx.caFile())
	s := natSite{natMachine: node, agent: joinNode(t, name, token, append(flags, "-advertise="+lan+".10")...)}
	s.agent.Wrap = node.wrap()
	s.agent.Launch().WaitLog("linked to a server")
	return s
}

// legate returns a command that runs on the node, against its agent.
func (s natSite) legate(args ...string) harness.Command { return s.on(s.agent.Command(args...)) }

func (s natSite) register(hcl string) {
	s.t.Helper()
	file := harness.WriteFile(s.t, "service.hcl", hcl)
	harness.Eventually(s.t, "the agent's API", func() error {
		if result := harness.Run(s.t, s.legate("services", "register", file)); result.Status != 0 {
			return fmt.Errorf("%s", result.Stderr)
		}
		return nil
	})
}
