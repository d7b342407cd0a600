//go:build interop

package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
)

func TestInteropSSHReachesANodeAndItsVMBehindNAT(t *testing.T) {
	t.Parallel()
	harness.Isolated(t, func(t *testing.T) {
		w := newNATWorld(t, 1)
		mac, vm := w.site("mac", "192.168.1", "-allow-forward=22,23,8500,192.168.64.0/24", "-http-port=8500", "-client=0.0.0.0"), newNATMachine(t)
		mac.agent.HTTP = 8500
		mac.plug(vm, "vmnet", "192.168.64", 2)
		keys := newSSHKeys(t)
		for _, machine := range []natMachine{mac.natMachine, vm} {
			harness.Start(t, machine.on(keys.sshd(t, "0.0.0.0:22"))).WaitLog("Server listening")
		}
		mac.register(`services = [{name = "vm", address = "192.168.64.2"}, {name = "router", address = "192.168.1.1"}, {name = "host", address = "192.168.64.1"}]`)
		natMachine{t: t, pid: os.Getpid()}.sh("ip route add 192.168.1.0/24 via 100.64.1.2")
		if _, err := (natMachine{t: t, pid: os.Getpid()}).dialEcho("192.168.1.10:22"); err == nil {
			t.Fatal("the node takes inbound connections")
		}

		ssh := func(args ...string) harness.Result {
			command := w.operator(append([]string{"ssh", "-F", keys.file("ssh_config"), "-token", memberRoot}, args...)...)
			command.Env = append(command.Env, "LEGATE_HTTP_TOKEN=overruled")
			return harness.Run(t, command)
		}
		for target, want := range map[string]string{"tester@node/mac": "192.168.1.10 22", "service/vm": "192.168.64.2 22"} {
			if got := ssh(target, "echo", "$SSH_CONNECTION").OK(); !strings.HasSuffix(got, want) {
				t.Errorf("%s was reached as %q, want %q", target, got, want)
			}
		}
		ssh("-o", "StrictHostKeyChecking=yes", "-http-addr", w.cluster.Servers[0].HTTPAddr(), "MAC", "exit 7").Fails(7)
		known, err := os.ReadFile(keys.file("known_hosts"))
		harness.Check(t, err)
		aclWantText(t, string(known), "mac.node.legate ssh-ed25519", "vm.service.legate ssh-ed25519")

		sent, copied := harness.WriteFile(t, "sent", strings.Repeat(string(forwardPattern), 16)), filepath.Join(t.TempDir(), "copied")
		scp := w.operator("-F", keys.file("ssh_config"), "-o", "ProxyCommand="+harness.Binary(t)+" port-forward -stdio node/%h %p", sent, "mac:"+copied)
		scp.Path = harness.Tool(t, "scp")
		harness.Run(t, scp).OK()
		if got, err := os.ReadFile(copied); !bytes.Equal(got, bytes.Repeat(forwardPattern, 16)) {
			t.Errorf("the copy of %d bytes differs: %v", len(got), err)
		}

		for args, words := range map[string]string{
			"node/nobody":           "no such target",
			"-p 24 mac":             "port not allowed",
			"-p 23 mac":             "nothing listening",
			"-p 8500 mac":           "its agent's own",
			"-p 8500 service/host":  "its agent's own",
			"service/router":        "address not allowed",
			"-token anonymous mac":  "Permission denied: anonymous token lacks permission 'node:write'",
			"-p 8500 service/vm id": "nothing listening", // a VM's port is not the agent's
		} {
			ssh(strings.Fields(args)...).Fails(255, words)
		}
		mac.agent.Kill()
		ssh("mac").Fails(255, "node offline")
		mac.agent.Launch()
		ssh("-wait=30s", "mac", "true").OK()

		w.nginx.Kill()
		w.configure("proxy_set_header Upgrade $http_upgrade;", "").start()
		ssh("mac").Fails(255, "no WebSocket", "proxy_set_header Upgrade")
	})
}

func TestInteropAForwardOutlivesBulkIdlenessAndRestarts(t *testing.T) {
	t.Parallel()
	harness.Isolated(t, func(t *testing.T) {
		w := newNATWorld(t, 3)
		mac := w.site("mac", "192.168.1", "-allow-forward=7,9")
		harness.ServeEcho(t, mac.listen("127.0.0.1:7"), "echo")
		harness.Serve(t, mac.listen("127.0.0.1:9"), forwardSink)
		pings, uploads := w.forward("node/mac", 7), w.forward("node/mac", 9)
		idle, idleSince := harness.OpenEcho(t, pings.address), time.Now()
		forwardStall(t, pings.address)

		busy, uploaded := harness.OpenEcho(t, pings.address), make(chan error)
		go func() { uploaded <- forwardUpload(uploads.address, 1<<30) }()
		var trips []time.Duration
		for done := false; !done; {
			began := time.Now()
			harness.Check(t, busy.Ping())
			trips = append(trips, time.Since(began))
			select {
			case err := <-uploaded:
				harness.Check(t, err)
				done = true
			case <-time.After(20 * time.Millisecond):
			}
		}
		slices.Sort(trips)
		median, worst := trips[len(trips)/2], trips[len(trips)-1]
		t.Logf("beside 1 GiB, %d round trips took %v at the median and %v at worst", len(trips), median, worst)
		if median > 250*time.Millisecond || worst > 3*time.Second {
			t.Error("the second tunnel was held up")
		}

		time.Sleep(13*time.Second - time.Since(idleSince)) // idleness is what is tested
		harness.Check(t, idle.Ping())
		if strings.Contains(mac.agent.Log(), "lost the link") || pings.Stderr() != "" {
			t.Fatalf("something was lost:\n%s%s", mac.agent.Log(), pings.Stderr())
		}

		worksAfter := func(what string) {
			t.Helper()
			began := time.Now()
			forwardReaches(t, pings.address, "echo")
			took := time.Since(began)
			if t.Logf("the first connection after %s took %v", what, took); took > 8*time.Second {
				t.Error("that is too long")
			}
		}
		w.nginx.Signal(syscall.SIGHUP)
		forwardCut(t, idle) // the old worker has gone
		worksAfter("a reload of nginx")
		w.nginx.Kill()
		w.nginx.start()
		worksAfter("a restart of nginx")
		_, latest, _ := strings.Cut(mac.agent.Log()[strings.LastIndex(mac.agent.Log(), "linked to a server"):], "server=")
		holder := slices.IndexFunc(w.cluster.Servers, func(a *harness.Agent) bool { return strings.HasPrefix(latest, a.Name) })
		w.cluster.Servers[holder].Kill()
		worksAfter("the death of the link's server")
		membersNeverFailed(t, w.cluster.Servers, mac.agent)
	})
}

// natService starts a service that echoes its name, and its sidecar, whose upstream is at 127.0.0.1:9000.
func natService(s natSite, server *harness.Agent, name, upstream string) {
	s.t.Helper()
	harness.ServeEcho(s.t, s.listen("127.0.0.1:8000"), name)
	s.register(fmt.Sprintf(`service {
		name = %q
		port = 8000
		connect { sidecar_service { port = 21000, proxy { upstreams = [{destination_name = %q, local_bind_port = 9000}] } } }
	}`, name, upstream))
	harness.Start(s.t, s.legate("connect", "proxy", "-sidecar-for", name, "-token", sdkToken(s.t, server, name).SecretID))
	harness.Eventually(s.t, name+"'s sidecar", func() error {
		return server.Get("/v1/health/connect/"+name+"?passing").Is(http.StatusOK, "-sidecar-proxy")
	})
}

func TestInteropServicesBehindTwoNATsCallEachOther(t *testing.T) {
	t.Parallel()
	harness.Isolated(t, func(t *testing.T) {
		w := newNATWorld(t, 1)
		server := w.cluster.Servers[0]
		// The first and the last have one address, so a direct dial from twin reaches its own sidecar.
		web, db, twin := w.site("a", "192.168.1"), w.site("b", "192.168.2"), w.site("c", "192.168.1")
		natService(web, server, "web", "db")
		natService(db, server, "db", "web")
		natService(twin, server, "twin", "web")
		for source, destination := range map[string]string{"web": "db", "db": "web", "twin": "web"} {
			server.SetIntention(source, destination, api.IntentionActionAllow)
		}
		call := func(from natSite, want string) (conn *harness.EchoConn) {
			t.Helper()
			harness.Eventually(t, "a call to "+want, func() (err error) {
				if conn, err = from.dialEcho("127.0.0.1:9000"); err == nil && conn.Name != want {
					t.Fatalf("the call reached %q, want %q", conn.Name, want)
				}
				return err
			})
			harness.Check(t, conn.Ping())
			return conn
		}
		toDB, toWeb := call(web, "db"), call(db, "web")
		call(twin, "web")
		forwardsActive(t, "relay", 3, server)

		// A direct dial from web is dropped in silence, and would cost each call half a second.
		fastest := time.Hour
		for range 10 {
			began := time.Now()
			call(web, "db")
			fastest = min(fastest, time.Since(began))
		}
		if t.Logf("the fastest relayed call took %v", fastest); fastest > 400*time.Millisecond {
			t.Error("the relay is not remembered")
		}

		server.SetIntention("web", "db", api.IntentionActionDeny)
		forwardCut(t, toDB)
		if _, err := web.dialEcho("127.0.0.1:9000"); err == nil {
			t.Error("a denied call went through")
		}
		harness.Check(t, toWeb.Ping())
		harness.Run(t, w.operator("port-forward", "node/b", "21000")).Fails(1, "forwarding is off")
	})
}
