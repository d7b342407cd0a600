package harness

import (
	"math/rand/v2"
	"net"
	"net/netip"
	"strconv"
	"testing"
)

// Ports come in blocks from below the kernel's ephemeral range, so that no
// outgoing connection takes one before its owner listens. A test holds a block
// by listening on its first port, which keeps other test processes out too.
type portRange struct{ first, blocks, size int }

var (
	singlePorts = portRange{first: 10000, blocks: 4000, size: 2}
	agentPorts  = portRange{first: 22000, blocks: 320, size: 32}
)

// lease returns the number of a block that is free, and its first usable port.
func (r portRange) lease(t testing.TB) (block, port int) {
	t.Helper()
	start := rand.N(r.blocks)
	for i := range r.blocks {
		block = (start + i) % r.blocks
		first := r.first + block*r.size
		lock, err := net.Listen("tcp", Loopback(first))
		if err != nil {
			continue
		}
		if allFree(first+1, first+r.size) {
			t.Cleanup(func() { _ = lock.Close() })
			return block, first + 1
		}
		_ = lock.Close()
	}
	t.Fatalf("no free block of %d ports from %d up", r.size, r.first)
	return 0, 0
}

func allFree(from, to int) bool {
	for port := from; port < to; port++ {
		if Listening(Loopback(port)) {
			return false
		}
	}
	return true
}

// Listening reports whether address accepts a TCP connection.
func Listening(address string) bool {
	conn, err := net.Dial("tcp", address)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

// Port returns a port that is this test's own, on every address.
func Port(t testing.TB) int {
	t.Helper()
	_, port := singlePorts.lease(t)
	return port
}

// Loopback returns "127.0.0.1:port".
func Loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

// An Address is where one agent listens: a host and ports that no other has.
type Address struct {
	// Host is a 127.x address of its own, or 127.0.0.1 on a system that has no other.
	Host string

	HTTP, DNS, Cluster, Server int
	// These are set aside for the test, which turns them on in its HCL.
	HTTPS, GRPC, GRPCTLS int

	SidecarMin, SidecarMax int
}

// NewAddress returns an address that is this test's own.
func NewAddress(t testing.TB) Address {
	t.Helper()
	block, port := agentPorts.lease(t)
	host := netip.AddrFrom4([4]byte{127, 77, byte(block / 250), byte(block%250 + 1)}).String()
	if probe, err := net.Listen("tcp", host+":0"); err == nil {
		_ = probe.Close()
	} else {
		host = "127.0.0.1"
	}
	return Address{
		Host: host,
		HTTP: port, DNS: port + 1, Cluster: port + 2, Server: port + 3,
		HTTPS: port + 4, GRPC: port + 5, GRPCTLS: port + 6,
		SidecarMin: port + 7, SidecarMax: port + agentPorts.size - 2,
	}
}

// At returns "host:port" for a port on this address.
func (a Address) At(port int) string { return net.JoinHostPort(a.Host, strconv.Itoa(port)) }

// HTTPAddr returns the API's host and port.
func (a Address) HTTPAddr() string { return a.At(a.HTTP) }

// DNSAddr returns the DNS server's host and port.
func (a Address) DNSAddr() string { return a.At(a.DNS) }

// JoinAddr returns what another agent gives to retry_join or `legate join`.
func (a Address) JoinAddr() string { return a.At(a.Cluster) }

// RaftAddr returns the name that the status and operator routes give a server.
func (a Address) RaftAddr() string { return a.At(a.Server) }
