//go:build interop

package e2e

import (
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"github.com/legate-mesh/legate/e2e/harness"
)

// forwardBenchSize is what one connection carries.
const forwardBenchSize = 256 << 20

// BenchmarkForward sets a forward beside `ssh -L`, on loopback. On the direct
// path the command talks to a server's HTTP port, and the node links to its
// cluster port. On the others, both go through nginx, with TLS:
// as deploy/nginx.conf sets it up, and with its default buffers.
func BenchmarkForward(b *testing.B) {
	sink, source := harness.Port(b), harness.Port(b)
	forwardListener(b, harness.Loopback(sink), forwardSink)
	forwardListener(b, harness.Loopback(source), func(conn net.Conn) { _ = forwardSend(conn, forwardBenchSize) })

	keys, sshd, sshSink, sshSource := newSSHKeys(b), harness.Port(b), harness.Loopback(harness.Port(b)), harness.Loopback(harness.Port(b))
	harness.Start(b, keys.sshd(b, harness.Loopback(sshd))).WaitLog("Server listening")
	harness.Start(b, harness.Command{Path: harness.Tool(b, "ssh"), Args: []string{
		"-N", "-F", keys.file("ssh_config"), "-p", fmt.Sprint(sshd),
		"-L", sshSource + ":" + harness.Loopback(source), "-L", sshSink + ":" + harness.Loopback(sink), "127.0.0.1",
	}}).WaitListening(sshSink)

	server := harness.Server(b, harness.Config{HCL: memberEncrypt + memberACLs, Token: memberRoot})
	nginx := newIngress(b, server).configure().start()
	stock := newIngress(b, server).configure("proxy_buffer_size 16k;", "", "proxy_buffers 4 16k;", "").start()
	through := func(name string, way ...string) [2]string {
		joinNode(b, name, joinToken(server, way...), fmt.Sprintf("-allow-forward=%d,%d", sink, source)).Start().WaitLog("linked to a server")
		return [2]string{forwardThrough(b, server, "node/"+name, sink, way...).address, forwardThrough(b, server, "node/"+name, source, way...).address}
	}
	paths := []forwardPath{
		{"ssh-L", [2]string{sshSink, sshSource}},
		{"direct", through("direct")},
		{"ingress", through("ingress", "-http-addr="+nginx.url(), "-ca-file="+nginx.caFile())},
		{"ingress-4k", through("ingress-4k", "-http-addr="+stock.url(), "-ca-file="+stock.caFile())},
	}
	b.Run("up", func(b *testing.B) {
		compareForwards(b, paths, func(p forwardPath) error { return forwardUpload(p.ends[0], forwardBenchSize) })
	})
	b.Run("down", func(b *testing.B) {
		compareForwards(b, paths, func(p forwardPath) error { return forwardDownload(p.ends[1]) })
	})
}

// forwardPath is one way to a sink and to a source.
type forwardPath struct {
	name string
	ends [2]string
}

// compareForwards gives the paths turns, so that a change in the machine's speed hits all alike.
func compareForwards(b *testing.B, paths []forwardPath, transfer func(forwardPath) error) {
	spent := make([]time.Duration, len(paths))
	for b.Loop() {
		for i, path := range paths {
			began := time.Now()
			harness.Check(b, transfer(path))
			spent[i] += time.Since(began)
		}
	}
	for i, path := range paths {
		b.ReportMetric(float64(b.N)*forwardBenchSize/1e6/spent[i].Seconds(), path.name+"-MB/s")
	}
}

func forwardDownload(address string) error {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	total, err := forwardVerify(conn)
	if err == nil && total != forwardBenchSize {
		return io.ErrUnexpectedEOF
	}
	return err
}
