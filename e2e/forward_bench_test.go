//go:build interop

package e2e

import (
	"fmt"
	"io"
	"net"
	"testing"

	"github.com/legate-mesh/legate/e2e/harness"
)

// forwardBenchSize is what one connection carries.
const forwardBenchSize = 256 << 20

// BenchmarkForward sets a forward beside `ssh -L`, on loopback. On the direct
// path the command talks to a server's HTTP port, and the node links to its
// cluster port. On the other, both go through nginx, with TLS.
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
	through := func(name string, way ...string) [2]string {
		joinNode(b, name, joinToken(server, way...), fmt.Sprintf("-allow-forward=%d,%d", sink, source)).Start().WaitLog("linked to a server")
		return [2]string{forwardThrough(b, server, "node/"+name, sink, way...).address, forwardThrough(b, server, "node/"+name, source, way...).address}
	}
	for _, path := range []struct {
		name string
		ends [2]string
	}{
		{"ssh-L", [2]string{sshSink, sshSource}},
		{"direct", through("direct")},
		{"ingress", through("ingress", "-http-addr="+nginx.url(), "-ca-file="+nginx.caFile())},
	} {
		b.Run("up/"+path.name, func(b *testing.B) {
			b.SetBytes(forwardBenchSize)
			for b.Loop() {
				harness.Check(b, forwardUpload(path.ends[0], forwardBenchSize))
			}
		})
		b.Run("down/"+path.name, func(b *testing.B) {
			b.SetBytes(forwardBenchSize)
			for b.Loop() {
				harness.Check(b, forwardDownload(path.ends[1]))
			}
		})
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
