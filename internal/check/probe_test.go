package check

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/legate-mesh/legate/internal/model"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const shortTimeout = model.Duration(100 * time.Millisecond)

type probeCase struct {
	name     string
	def      model.CheckDefinition
	settings Settings
	status   model.Status
	output   string
}

func runProbes(t *testing.T, cases []probeCase) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			got := Probe(t.Context(), &c.def, c.settings)
			if got.Status != c.status || !strings.Contains(got.Output, c.output) {
				t.Errorf("got %s %.300q, want %s with %q", got.Status, got.Output, c.status, c.output)
			}
			if limit := c.settings.OutputLimit(&c.def); len(got.Output) > limit {
				t.Errorf("the output has %d bytes, over the limit of %d", len(got.Output), limit)
			}
		})
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// certificateFor returns a self-signed certificate, and settings that trust it.
func certificateFor(names ...string) (*tls.Config, Settings) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{SerialNumber: big.NewInt(1), DNSNames: names, NotAfter: time.Now().Add(time.Hour)}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	roots := x509.NewCertPool()
	roots.AddCert(must(x509.ParseCertificate(der)))
	server := &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
	return server, Settings{TLS: func() *tls.Config { return &tls.Config{RootCAs: roots, ServerName: "server.dc1.consul"} }}
}

// serve starts a server that speaks HTTP/1.1 and HTTP/2, and returns its address.
func serve(t *testing.T, config *tls.Config, handler http.HandlerFunc) string {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	t.Cleanup(server.Close)
	if config != nil {
		server.TLS, server.EnableHTTP2 = config, true
		server.StartTLS()
	} else {
		server.Config.Protocols = new(http.Protocols)
		server.Config.Protocols.SetHTTP1(true)
		server.Config.Protocols.SetUnencryptedHTTP2(true)
		server.Start()
	}
	return server.Listener.Addr().String()
}

// silent returns the address of a port that takes connections and never answers.
func silent(t *testing.T) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	return listener.Addr().String()
}

// refusing returns the address of a port that is taken, but not listened on.
func refusing(t *testing.T) string {
	conn := must(net.Dial("tcp", silent(t)))
	t.Cleanup(func() { _ = conn.Close() })
	return conn.LocalAddr().String()
}

func byName(address string) string { return strings.Replace(address, "127.0.0.1", "localhost", 1) }

func TestHTTP(t *testing.T) {
	address := serve(t, nil, func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path[1:]; path {
		case "echo":
			body, _ := io.ReadAll(r.Body)
			_, _ = io.WriteString(w, strings.Join([]string{r.Method, r.Host, r.UserAgent(), strings.Join(r.Header["X-Tag"], "+"), string(body)}, "|"))
		case "moved":
			http.Redirect(w, r, "/200", http.StatusFound)
		case "endless":
			for err := error(nil); err == nil; {
				_, err = io.WriteString(w, strings.Repeat("é\xff", 500))
			}
		default:
			w.WriteHeader(must(strconv.Atoi(path)))
		}
	})
	url := "http://" + address
	type def = model.CheckDefinition
	runProbes(t, []probeCase{
		{name: "200", def: def{HTTP: url + "/200"}, status: model.Passing, output: "HTTP GET " + url + "/200: 200 OK Output: "},
		{name: "204", def: def{HTTP: url + "/204"}, status: model.Passing, output: "204"},
		{name: "429", def: def{HTTP: url + "/429"}, status: model.Warning, output: "429"},
		{name: "503", def: def{HTTP: url + "/503"}, status: model.Critical, output: "503"},
		{name: "redirect", def: def{HTTP: url + "/moved"}, status: model.Passing, output: "200 OK"},
		{name: "redirects off", def: def{HTTP: url + "/moved", DisableRedirects: true}, status: model.Critical, output: "302"},
		{name: "default request", def: def{HTTP: url + "/echo"}, status: model.Passing, output: "GET|" + address + "|Consul Health Check||"},
		{
			name:   "own request",
			def:    def{HTTP: url + "/echo", Method: "POST", Body: "ping", Header: map[string][]string{"host": {"web"}, "x-tag": {"a", "b"}, "user-agent": {"me"}}},
			status: model.Passing, output: "POST|web|me|a+b|ping",
		},
		{name: "endless body", def: def{HTTP: url + "/endless"}, status: model.Passing, output: "é\uFFFD"},
		{name: "password", def: def{HTTP: "http://me:hunter2@" + address + "/200"}, status: model.Passing, output: "me:xxxxx@"},
		{name: "password in an error", def: def{HTTP: "http://me:hunter2@" + refusing(t)}, status: model.Critical, output: "me:***@"},
		{name: "timeout", def: def{HTTP: "http://" + silent(t), Timeout: shortTimeout}, status: model.Critical, output: "Timed out (100ms)"},
		{name: "stalled handshake", def: def{HTTP: "https://" + silent(t), Timeout: shortTimeout}, status: model.Critical, output: "Timed out"},
	})
}

func TestTLSIsVerifiedAgainstTheTargetsOwnName(t *testing.T) {
	config, trusting := certificateFor("localhost", "*.apps.test")
	web := serve(t, config.Clone(), func(http.ResponseWriter, *http.Request) {})
	rpc := serveGRPC(t, grpc.Creds(credentials.NewTLS(config)))

	for kind, at := range map[string]func(host func(string) string) model.CheckDefinition{
		"https": func(host func(string) string) model.CheckDefinition {
			return model.CheckDefinition{HTTP: "https://" + host(web)}
		},
		"tcp": func(host func(string) string) model.CheckDefinition {
			return model.CheckDefinition{TCP: host(web), TCPUseTLS: true}
		},
		"h2ping": func(host func(string) string) model.CheckDefinition { return model.CheckDefinition{H2PING: host(web)} },
		"grpc": func(host func(string) string) model.CheckDefinition {
			return model.CheckDefinition{GRPC: host(rpc), GRPCUseTLS: true}
		},
	} {
		named, bare := at(byName), at(strings.Clone)
		wildcard, other, unverified := bare, named, bare
		wildcard.TLSServerName, other.TLSServerName, unverified.TLSSkipVerify = "web.apps.test", "other.test", true
		runProbes(t, []probeCase{
			{name: kind + " by its host", def: named, settings: trusting, status: model.Passing},
			{name: kind + " under a wildcard", def: wildcard, settings: trusting, status: model.Passing},
			{name: kind + " at a host that is not named", def: bare, settings: trusting, status: model.Critical, output: "x509"},
			{name: kind + " by another name", def: other, settings: trusting, status: model.Critical, output: "other.test"},
			{name: kind + " from an unknown CA", def: named, status: model.Critical, output: "x509"},
			{name: kind + " unverified", def: unverified, status: model.Passing},
		})
	}
}

func TestSockets(t *testing.T) {
	open := silent(t)
	answering, quiet, closed := must(net.ListenPacket("udp", "127.0.0.1:0")), must(net.ListenPacket("udp", "127.0.0.1:0")), must(net.ListenPacket("udp", "127.0.0.1:0"))
	t.Cleanup(func() { _, _ = answering.Close(), quiet.Close() })
	_ = closed.Close()
	go func() {
		if _, from, err := answering.ReadFrom(make([]byte, 512)); err == nil {
			_, _ = answering.WriteTo([]byte("pong"), from)
		}
	}()
	oldServer := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(oldServer.Close)

	type def = model.CheckDefinition
	runProbes(t, []probeCase{
		{name: "tcp", def: def{TCP: open}, status: model.Passing, output: "TCP connect " + open + ": Success"},
		{name: "tcp refused", def: def{TCP: refusing(t)}, status: model.Critical, output: "refused"},
		{name: "tcp with no handshake", def: def{TCP: open, TCPUseTLS: true, Timeout: shortTimeout}, status: model.Critical, output: "Timed out"},
		{name: "udp answered", def: def{UDP: answering.LocalAddr().String()}, status: model.Passing, output: "Success"},
		{name: "udp ignored", def: def{UDP: quiet.LocalAddr().String(), Timeout: shortTimeout}, status: model.Passing, output: "Success"},
		{name: "udp refused", def: def{UDP: closed.LocalAddr().String()}, status: model.Critical, output: "refused"},
		{name: "h2c", def: def{H2PING: serve(t, nil, http.NotFound), H2PingUseTLS: new(false)}, status: model.Passing, output: "HTTP2 ping was successful"},
		{name: "h2c to HTTP/1.1", def: def{H2PING: oldServer.Listener.Addr().String(), H2PingUseTLS: new(false)}, status: model.Critical, output: "HTTP2 ping"},
		{name: "h2c ignored", def: def{H2PING: open, H2PingUseTLS: new(false), Timeout: shortTimeout}, status: model.Critical, output: "Timed out"},
	})
}

func serveGRPC(t *testing.T, options ...grpc.ServerOption) string {
	statuses := health.NewServer()
	statuses.SetServingStatus("pkg.Up", grpc_health_v1.HealthCheckResponse_SERVING)
	statuses.SetServingStatus("pkg.Down", grpc_health_v1.HealthCheckResponse_NOT_SERVING)
	server, listener := grpc.NewServer(options...), must(net.Listen("tcp", "127.0.0.1:0"))
	grpc_health_v1.RegisterHealthServer(server, statuses)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func TestGRPC(t *testing.T) {
	address := serveGRPC(t)
	type def = model.CheckDefinition
	runProbes(t, []probeCase{
		{name: "server", def: def{GRPC: address}, status: model.Passing, output: "gRPC check " + address + ": success"},
		{name: "service", def: def{GRPC: address + "/pkg.Up"}, status: model.Passing},
		{name: "not serving", def: def{GRPC: address + "/pkg.Down"}, status: model.Critical, output: "NOT_SERVING"},
		{name: "unknown service", def: def{GRPC: address + "/pkg.None"}, status: model.Critical, output: "NotFound"},
		{name: "refused", def: def{GRPC: refusing(t)}, status: model.Critical, output: "refused"},
		{name: "ignored", def: def{GRPC: silent(t), Timeout: shortTimeout}, status: model.Critical, output: "Deadline"},
	})
}
