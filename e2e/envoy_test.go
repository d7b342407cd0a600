//go:build unix

package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/legate-mesh/legate/e2e/harness"
	"github.com/legate-mesh/legate/internal/xds/xdstest"
)

// envoyAgent is an agent with HTTP, HTTPS and some gRPC ports, on which web has a sidecar.
type envoyAgent struct {
	*harness.Agent
	certs string
	ports map[int]bool // whether each gRPC port speaks TLS
	// socket leads to the best of them, as the one that Nomad makes does.
	socket    string
	offersTLS bool
	tokens    map[bool]string // by whether it may ask the agent for its ports
}

// newEnvoyAgent takes HCL in which PLAIN and SECURE stand for ports, and FILES for the certificate settings.
func newEnvoyAgent(t *testing.T, certs, hcl string) *envoyAgent {
	a := &envoyAgent{certs: certs, ports: map[int]bool{}, offersTLS: strings.Contains(hcl, "SECURE")}
	a.Agent = harness.New(t, aclConfig(""))
	a.Args = []string{"-dev"}
	best := a.GRPC
	if strings.Contains(hcl, "PLAIN") {
		a.ports[a.GRPC] = false
	}
	if a.offersTLS {
		a.ports[a.GRPCTLS], best = true, a.GRPCTLS
	}
	files := fmt.Sprintf("ca_file = \"%[1]s/consul-agent-ca.pem\"\ncert_file = \"%[1]s/dc1-server-consul-0.pem\"\nkey_file = \"%[1]s/dc1-server-consul-0-key.pem\"\n", certs)
	a.HCL += fmt.Sprintf("ports { https = %d }\n"+`addresses { https = "127.0.0.1", grpc = "127.0.0.1", grpc_tls = "127.0.0.1" }`+"\n", a.HTTPS) +
		strings.NewReplacer("PLAIN", fmt.Sprint(a.GRPC), "SECURE", fmt.Sprint(a.GRPCTLS), "FILES", files).Replace(hcl)
	a.Start().WaitLeader()
	a.Put("/v1/agent/service/register", fmt.Sprintf(`{"Name": "web", "Port": 1, "Connect": {"SidecarService": {"Port": %d, "Check": {"TTL": "1h"}}}}`, harness.Port(t))).Want(200)
	a.tokens = map[bool]string{true: aclRoot, false: aclServiceToken(t, a.Agent, "web", "").SecretID}

	sockets, err := os.MkdirTemp("", "legate") //nolint:usetesting // a socket's path must be short
	harness.Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(sockets) })
	a.socket = filepath.Join(sockets, "grpc.sock")
	listener, err := net.Listen("unix", a.socket)
	harness.Check(t, err)
	harness.Serve(t, listener, func(near net.Conn) {
		far, err := net.Dial("tcp", harness.Loopback(best))
		if err != nil {
			return
		}
		go func() {
			_, _ = io.Copy(far, near)
			_ = far.Close()
		}()
		_, _ = io.Copy(near, far)
	})
	return a
}

func (a *envoyAgent) tlsFlags() []string {
	return []string{
		"-grpc-ca-file", a.certs + "/consul-agent-ca.pem", "-ca-file", a.certs + "/consul-agent-ca.pem",
		"-client-cert", a.certs + "/dc1-cli-consul-0.pem", "-client-key", a.certs + "/dc1-cli-consul-0-key.pem",
	}
}

// envoyFollow gets web's listener from the agent with nothing but what a bootstrap holds, and reports whether that took TLS.
func envoyFollow(t *testing.T, printed string) (usedTLS bool) {
	t.Helper()
	bootstrap := new(bootstrapv3.Bootstrap)
	harness.Check(t, protojson.Unmarshal([]byte(printed), bootstrap))
	harness.Check(t, xdstest.Validate(bootstrap))
	cluster, ads := bootstrap.GetStaticResources().GetClusters()[0], bootstrap.GetDynamicResources().GetAdsConfig()
	conn, err := grpc.NewClient("passthrough:///agent", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return xdstest.Dial(ctx, xdstest.Find[*corev3.Address](cluster)[0], cluster.GetTransportSocket())
		}))
	harness.Check(t, err)
	defer func() { _ = conn.Close() }()
	client := xdstest.Connect(t, conn, xdstest.Options{
		ProxyID: bootstrap.GetNode().GetId(), Token: ads.GetGrpcServices()[0].GetInitialMetadata()[0].GetValue(),
		Delta: ads.GetApiType() == corev3.ApiConfigSource_DELTA_GRPC,
	})
	harness.Eventually(t, "the public listener", func() error {
		if config := client.Config(); len(config.Listeners) == 0 {
			return fmt.Errorf("there is none: %w", config.Err)
		}
		return nil
	})
	return cluster.GetTransportSocket() != nil
}

// TestEnvoyBootstrapNeverGuesses runs Nomad's command line for every mix of settings.
func TestEnvoyBootstrapNeverGuesses(t *testing.T) {
	t.Parallel()
	certs := tlsMakeFiles(t)
	for name, hcl := range map[string]string{
		"plain":       "ports { grpc = PLAIN }\ntls { https { FILES } }",
		"both":        "ports { grpc = PLAIN, grpc_tls = SECURE }\ntls { defaults { FILES } }",
		"strict":      "ports { grpc_tls = SECURE }\ntls { defaults { FILES }\ngrpc { verify_incoming = true, tls_min_version = \"TLSv1_3\" } }",
		"older style": "ports { grpc = SECURE }\nFILES",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := newEnvoyAgent(t, certs, hcl)
			speaksTLS := map[string]bool{"": a.offersTLS, "unix://" + a.socket: a.offersTLS}
			for port, secure := range a.ports {
				for _, scheme := range []string{"", "http://", "https://"} {
					speaksTLS[scheme+harness.Loopback(port)] = secure
				}
			}
			for address, secure := range speaksTLS {
				for agentSays := range a.tokens {
					// The address would then be port 8502, which is not this test's.
					if address != "" || agentSays {
						a.tryEachAPI(t, address, secure, agentSays)
					}
				}
			}
		})
	}
}

func (a *envoyAgent) tryEachAPI(t *testing.T, grpcAddress string, speaksTLS, agentSays bool) {
	for _, api := range []struct {
		address, variable string
		usesTLS           bool
	}{
		{a.HTTPAddr(), "CONSUL_HTTP_SSL=false", false},
		{"https://" + harness.Loopback(a.HTTPS), "CONSUL_HTTP_SSL=", true},
		{harness.Loopback(a.HTTPS), "CONSUL_HTTP_SSL=true", true},
	} {
		wantTLS := api.usesTLS
		if strings.HasPrefix(grpcAddress, "http") {
			wantTLS = strings.HasPrefix(grpcAddress, "https")
		} else if agentSays {
			wantTLS = speaksTLS
		}
		result := harness.Run(t, harness.Command{Env: []string{api.variable}, Args: append([]string{
			"connect", "envoy", "-grpc-addr", grpcAddress, "-http-addr", api.address, "-admin-bind", "127.0.0.2:19001",
			"-address", "127.0.0.1:19101", "-proxy-id", "web-sidecar-proxy", "-bootstrap", "-token", a.tokens[agentSays],
		}, a.tlsFlags()...)})
		if wantTLS != speaksTLS && (result.Status != 1 || result.Stdout != "" || !strings.Contains(result.Stderr, "cannot work")) ||
			wantTLS == speaksTLS && (result.Status != 0 || result.Stderr != "" || envoyFollow(t, result.Stdout) != wantTLS) {
			t.Errorf("gRPC at %q, which speaks TLS: %v; API %+v; the agent says: %v. Status %d, %d bytes of bootstrap, and: %s",
				grpcAddress, speaksTLS, api, agentSays, result.Status, len(result.Stdout), result.Stderr)
		}
	}
}

func TestEnvoyCommand(t *testing.T) {
	t.Parallel()
	a := newEnvoyAgent(t, tlsMakeFiles(t), "ports { grpc_tls = SECURE }\ntls { defaults { FILES }\ngrpc { verify_incoming = true } }")
	strangers := &envoyAgent{certs: tlsMakeFiles(t)}
	run := func(flags ...[]string) harness.Result {
		return a.CLI(append([]string{"connect", "envoy", "-sidecar-for", "web"}, slices.Concat(flags...)...)...)
	}
	files, quiet := a.tlsFlags(), []string{"-token", a.tokens[false], "-grpc-addr", "https://" + harness.Loopback(a.GRPCTLS)}
	reader := aclToken(t, a.Agent, "reader", `service_prefix "" { policy = "read" }, agent_prefix "" { policy = "read" }`)
	for complaint, flags := range map[string][]string{
		"has no CA":                   nil,
		"verifies its clients":        files[:4],
		"with verify_incoming":        slices.Concat(quiet, files[:4], strangers.tlsFlags()[4:]),
		"give its CA":                 slices.Concat(files, strangers.tlsFlags()[:2]),
		"give one of its names":       slices.Concat(files, []string{"-tls-server-name", "other.test"}),
		"cert and client key":         files[:6],
		"holds no PEM certificate":    {"-grpc-ca-file", files[7]},
		"give Envoy no configuration": slices.Concat(files, []string{"-token", reader.SecretID}),
		"no gateways":                 {"-gateway", "mesh"},
		"-admin-bind":                 slices.Concat(files, []string{"-admin-bind", "19000"}),
		"gets no answer":              slices.Concat(files, []string{"-grpc-addr", "https://" + harness.Loopback(harness.Port(t))}),
		"Couldn't find envoy binary":  slices.Concat(files, []string{"-envoy-binary", "no-such-envoy"}),
		"No sidecar proxy registered": {"-sidecar-for", "nobody"},
	} {
		refused := run(flags)
		if refused.Fails(1, complaint); strings.Count(refused.Stderr, complaint) > 1 {
			t.Errorf("it says so twice: %s", refused.Stderr)
		}
	}
	aclWantText(t, run(files, []string{"-bootstrap", "-http-addr", fmt.Sprint("https://localhost:", a.HTTPS)}).OK(), `"sni": "localhost"`)

	named := run(files[4:], []string{"-bootstrap", "-tls-server-name", "server.dc1.consul", "-grpc-ca-path", a.certs}).OK()
	if !envoyFollow(t, named) || !strings.Contains(named, `"sni": "server.dc1.consul"`) || strings.Count(named, "BEGIN EC PRIVATE KEY")+strings.Count(named, "BEGIN PRIVATE KEY") != 1 {
		t.Errorf("the bootstrap lacks the server's name, or has keys from the CA's directory: %s", named)
	}

	program := harness.WriteFile(t, "envoy", "#!/bin/sh\necho \"$1 $3 $4 $5\" >&2; cat \"$2\"; exit 7\n")
	harness.Check(t, os.Chmod(program, 0o700))
	ran := run(files, []string{"-envoy-binary", program, "--", "-l", "debug"})
	ran.Fails(7, "--config-path --disable-hot-restart -l debug")
	envoyFollow(t, ran.Stdout)
}
