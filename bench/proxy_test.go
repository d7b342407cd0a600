//go:build bench

package bench

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"
	"golang.org/x/sync/errgroup"

	"github.com/legate-mesh/legate/e2e/harness"
)

func sidecars(t *testing.T, p product) []float64 {
	server := p.start(t, 1, 0, false).Servers[0]
	var subjects []subject
	flags := func(name string) []string {
		if p != legate || *profiles == "" {
			return []string{"-log-level=err"}
		}
		address := harness.Loopback(harness.Port(t))
		subjects = append(subjects, subject{name: name, address: address})
		return []string{"-log-level=err", "-pprof-addr=" + address}
	}
	db := server.Sidecar(harness.Workload{Name: "db", Binary: p.binary(t), Args: flags("db")})
	web := server.Sidecar(harness.Workload{Name: "web", Binary: p.binary(t), Args: flags("web"), Upstreams: []string{"db"}})
	return throughProxies(t, web.Upstream["db"], []*harness.Process{web.Process, db.Process}, subjects)
}

// haproxies is sidecars with a pair of HAProxy, which verify the same certificates and consult no intentions.
func haproxies(t *testing.T) []float64 {
	ca := harness.Dev(t, harness.Config{})
	root := harness.WriteFile(t, "root.pem", harness.Decode[api.CARootList](ca.Get("/v1/agent/connect/ca/roots")).Roots[0].RootCertPEM)
	tlsOf := func(service string) string {
		leaf := harness.Decode[api.LeafCert](ca.Get("/v1/agent/connect/ca/leaf/" + service))
		// A later round's directory has a # in its name, which would begin a comment.
		return fmt.Sprintf("ssl crt '%s' ca-file '%s' verify required", harness.WriteFile(t, "leaf.pem", leaf.CertPEM+leaf.PrivateKeyPEM), root)
	}
	start := func(listen, listenOptions, target, targetOptions string) *harness.Process {
		config := fmt.Sprintf(`global
			maxconn 2500
		defaults
			mode tcp
			timeout connect 5s
			timeout client 10m
			timeout server 10m
		listen proxy
			bind %s %s
			server next %s %s
`, listen, listenOptions, target, targetOptions)
		process := harness.Start(t, harness.Command{Path: harness.Tool(t, "haproxy"), Args: []string{"-db", "-f", harness.WriteFile(t, "haproxy.cfg", config)}})
		process.WaitListening(listen)
		return process
	}
	entry, middle := harness.Loopback(harness.Port(t)), harness.Loopback(harness.Port(t))
	pair := []*harness.Process{start(middle, tlsOf("db"), harness.Loopback(harness.Echo(t, "db")), ""), start(entry, "", middle, tlsOf("web"))}
	ca.Kill()
	return throughProxies(t, entry, pair, nil)
}

// throughProxies measures a pair of proxies that lead from entry to an echo server.
func throughProxies(t *testing.T, entry string, pair []*harness.Process, subjects []subject) []float64 {
	conn := harness.OpenEcho(t, entry)
	profiled := profile(t, subjects, cpuProfile)
	_, connections := hammer(t, 16, func(_, _ int) error {
		fresh, err := harness.DialEcho(entry)
		if err != nil {
			return err
		}
		return fresh.Close()
	})
	profiled()
	settle(t, pair)

	const mebibytes = 1024 // each way
	perMiB := cpuOf(t, pair, func() { harness.Check(t, echoBulk(conn, mebibytes)) }) / (2 * mebibytes)

	trips := make([]float64, 20000)
	for i := range trips {
		began := time.Now()
		harness.Check(t, conn.Ping())
		trips[i] = float64(time.Since(began).Nanoseconds()) / 1000
	}

	spread(t, 16, 2000, func(int) error {
		idle, err := harness.DialEcho(entry)
		if err != nil {
			return err
		}
		t.Cleanup(func() { _ = idle.Close() })
		return idle.Ping()
	})
	atOnce, rested := memoryAtRest(t, pair)
	profile(t, subjects, heapProfile)()
	return []float64{connections, perMiB, median(trips), atOnce, rested}
}

func echoBulk(conn *harness.EchoConn, mebibytes int) error {
	if err := conn.SetDeadline(time.Now().Add(time.Minute)); err != nil {
		return err
	}
	sent, got := make([]byte, 1<<20), make([]byte, 1<<20)
	_, _ = rand.Read(sent)
	var sending errgroup.Group
	sending.Go(func() (err error) {
		for i := 0; i < mebibytes && err == nil; i++ {
			_, err = conn.Write(sent)
		}
		return err
	})
	var err error
	for i := 0; i < mebibytes && err == nil; i++ {
		if _, err = io.ReadFull(conn, got); err == nil && !bytes.Equal(sent, got) {
			err = errors.New("the echo differs")
		}
	}
	return errors.Join(err, sending.Wait())
}
