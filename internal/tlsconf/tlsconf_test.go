package tlsconf

import (
	"crypto/tls"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/legate-mesh/legate/internal/config"
)

func newCA(t *testing.T, permitted ...string) Pair {
	t.Helper()
	ca, err := NewCA(CARequest{Name: "test", PermittedDomains: permitted, NotAfter: time.Now().Add(time.Hour)})
	if err != nil {
		t.Fatal(err)
	}
	return ca
}

func write(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.pem")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// filesOf writes a certificate for name, as Notepad would save it.
func filesOf(t *testing.T, ca Pair, name string) config.TLSProtocol {
	t.Helper()
	pair, err := ca.Issue(CertRequest{DNSNames: []string{name, "localhost"}, NotAfter: time.Now().Add(time.Hour)})
	if err != nil {
		t.Fatal(err)
	}
	saved := func(text string) string { return write(t, "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")) }
	return config.TLSProtocol{CAFile: saved(ca.Cert), CertFile: saved(pair.Cert), KeyFile: saved(pair.Key)}
}

func newSet(t *testing.T, p config.TLSProtocol) *Set {
	t.Helper()
	set, err := New(config.TLS{HTTPS: p, GRPC: p, InternalRPC: p})
	if err != nil {
		t.Fatal(err)
	}
	return set
}

// shake returns the name that the server showed, if both sides accept each other.
func shake(t *testing.T, server, client *tls.Config) (string, error) {
	t.Helper()
	listener, err := tls.Listen("tcp", "127.0.0.1:0", server)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	served := make(chan error, 1)
	go func() {
		conn, err := listener.Accept()
		if err == nil {
			err = conn.(*tls.Conn).HandshakeContext(t.Context())
			_ = conn.Close()
		}
		served <- err
	}()
	client.ServerName = "localhost"
	conn, err := tls.DialWithDialer(new(net.Dialer), "tcp", listener.Addr().String(), client) //nolint:noctx // loopback
	if err = errors.Join(err, <-served); err != nil {
		return "", err
	}
	defer func() { _ = conn.Close() }()
	return conn.ConnectionState().PeerCertificates[0].Subject.CommonName, nil
}

func TestReloadReachesEveryListenerOrNone(t *testing.T) {
	ca := newCA(t)
	set := newSet(t, filesOf(t, ca, "first"))
	listeners := []*tls.Config{set.HTTPS.Server(), set.GRPC.Server(), set.Cluster.Server()}
	wantAll := func(want string) {
		t.Helper()
		for i, server := range listeners {
			if got, err := shake(t, server, set.Cluster.Client()); got != want {
				t.Errorf("listener %d shows %q, %v; want %q", i, got, err, want)
			}
		}
	}
	second := filesOf(t, ca, "second")
	mismatched := second
	mismatched.KeyFile = filesOf(t, ca, "third").KeyFile
	if err := set.Reload(config.TLS{HTTPS: second, GRPC: second, InternalRPC: mismatched}); err == nil {
		t.Error("a key of another certificate was accepted")
	}
	wantAll("first")
	if err := set.Reload(config.TLS{HTTPS: second, GRPC: second, InternalRPC: second}); err != nil {
		t.Fatal(err)
	}
	wantAll("second")
}

func TestVerifyIncoming(t *testing.T) {
	ca := newCA(t)
	files := filesOf(t, ca, "server")
	files.VerifyIncoming, files.MinVersion = true, "TLSv1_3"
	files.CAPath, files.CAFile = filepath.Dir(files.CAFile), ""
	set := newSet(t, files)
	foreign := newSet(t, filesOf(t, newCA(t), "foreign")).HTTPS.Certificate()
	for name, tc := range map[string]struct {
		change func(*tls.Config)
		ok     bool
	}{
		"the CA's certificate": {func(*tls.Config) {}, true},
		"no certificate":       {func(c *tls.Config) { c.Certificates = nil }, false},
		"a foreign one":        {func(c *tls.Config) { c.Certificates = []tls.Certificate{*foreign} }, false},
		"too old a version":    {func(c *tls.Config) { c.MinVersion, c.MaxVersion = tls.VersionTLS12, tls.VersionTLS12 }, false},
	} {
		client := set.HTTPS.Client()
		tc.change(client)
		if _, err := shake(t, set.HTTPS.Server(), client); (err == nil) != tc.ok {
			t.Errorf("%s: error = %v", name, err)
		}
	}
}

func TestIssuedCertificateStandsInForFiles(t *testing.T) {
	source := newSet(t, filesOf(t, newCA(t), "issued"))
	set := newSet(t, config.TLSProtocol{})
	server := set.HTTPS.Server()
	if _, err := shake(t, server, source.HTTPS.Client()); !errors.Is(err, ErrNoCertificate) {
		t.Errorf("with no certificate, error = %v", err)
	}
	set.SetIssued(source.HTTPS.Certificate())
	if name, err := shake(t, server, source.HTTPS.Client()); name != "issued" {
		t.Errorf("the server shows %q, %v", name, err)
	}
}

func TestBadFilesAreNamed(t *testing.T) {
	for want, files := range map[string]config.TLSProtocol{
		"ca_file: open":            {CAFile: filepath.Join(t.TempDir(), "missing")},
		"holds no PEM certificate": {CAFile: write(t, "text")},
		"ca_path: ":                {CAPath: t.TempDir()},
		"is not PEM text":          {CertFile: write(t, "\x30\x82\x00"), KeyFile: write(t, "")},
	} {
		if _, err := New(config.TLS{HTTPS: files}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want %q", err, want)
		}
	}
}

func TestIssueRefusesANameOutsideTheCAsConstraints(t *testing.T) {
	ca := newCA(t, "consul")
	for name, ok := range map[string]bool{"server.dc1.consul": true, "example.test": false} {
		if _, err := ca.Issue(CertRequest{DNSNames: []string{name}, NotAfter: time.Now().Add(time.Hour)}); (err == nil) != ok {
			t.Errorf("%s: error = %v", name, err)
		}
	}
}
