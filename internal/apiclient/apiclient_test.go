package apiclient

import (
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/legate-mesh/legate/internal/tunnel"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type environment map[string]string

func (e environment) get(name string) string { return e[name] }

func TestAddress(t *testing.T) {
	for _, tt := range []struct {
		flag string
		env  environment
		want string // the URL, or the start of the error
	}{
		{want: "http://127.0.0.1:8500"},
		{env: environment{"CONSUL_HTTP_ADDR": "a:1"}, want: "http://a:1"},
		{env: environment{"CONSUL_HTTP_ADDR": "a:1", "LEGATE_HTTP_ADDR": "b:2"}, want: "http://b:2"},
		{flag: "c:3", env: environment{"LEGATE_HTTP_ADDR": "b:2"}, want: "http://c:3"},
		{env: environment{"CONSUL_HTTP_ADDR": "https://a:1"}, want: "https://a:1"},
		{env: environment{"CONSUL_HTTP_ADDR": "https://a:1", "CONSUL_HTTP_SSL": "false"}, want: "https://a:1"},
		{flag: "a:1", env: environment{"CONSUL_HTTP_SSL": "true"}, want: "https://a:1"},
		{flag: " HTTPS://a/mesh/ \r", want: "https://a/mesh"},
		{flag: "ftp://a", want: `the agent address "ftp://a" has an unknown scheme`},
		{flag: "http://me:secret@a:1", want: "the agent address holds a user's name"},
		{flag: "http://", want: `the agent address "http://" names no host`},
		{env: environment{"CONSUL_HTTP_SSL": "maybe"}, want: "LEGATE_HTTP_SSL or CONSUL_HTTP_SSL is"},
	} {
		config, err := Resolve(Settings{Address: tt.flag}, tt.env.get)
		if err != nil {
			if !strings.HasPrefix(err.Error(), tt.want) {
				t.Errorf("%q with %v: %v, want %s", tt.flag, tt.env, err, tt.want)
			}
		} else if got := config.Scheme + "://" + config.Address + config.PathPrefix; got != tt.want {
			t.Errorf("%q with %v: %s, want %s", tt.flag, tt.env, got, tt.want)
		}
	}
}

func TestTokenPrecedence(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(file, []byte("\xef\xbb\xbffrom-file\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, tt := range []struct {
		settings Settings
		env      environment
		want     string
	}{
		{Settings{}, environment{"CONSUL_HTTP_TOKEN": "consul"}, "consul"},
		{Settings{}, environment{"CONSUL_HTTP_TOKEN": "consul", "CONSUL_HTTP_TOKEN_FILE": file}, "from-file"},
		{Settings{}, environment{"LEGATE_HTTP_TOKEN": "legate", "CONSUL_HTTP_TOKEN_FILE": file}, "legate"},
		{Settings{Token: "flag"}, environment{"LEGATE_HTTP_TOKEN_FILE": file}, "flag"},
		{Settings{Token: "flag", TokenFile: file}, nil, "from-file"},
	} {
		config, err := Resolve(tt.settings, tt.env.get)
		if err != nil || config.Token != tt.want {
			t.Errorf("%+v with %v: %+v, %v; want the token %q", tt.settings, tt.env, config, err, tt.want)
		}
	}
}

func TestMissingTheAgentNamesTheCure(t *testing.T) {
	plain := httptest.NewServer(http.NotFoundHandler())
	defer plain.Close()
	secure := httptest.NewTLSServer(http.NotFoundHandler())
	defer secure.Close()
	gone, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	_ = gone.Close()
	for address, cure := range map[string]string{
		gone.Addr().String():                        "legate agent -dev",
		"https://" + plain.Listener.Addr().String(): "does not speak TLS",
		secure.URL: "-ca-file",
	} {
		client, err := New(Settings{Address: address}, environment{}.get)
		if err != nil {
			t.Fatal(err)
		}
		_, err = client.Status().Leader()
		if unreachable, ok := errors.AsType[*UnreachableError](err); !ok || !strings.Contains(unreachable.Cure, cure) {
			t.Errorf("%s: %v; want a cure with %q", address, err, cure)
		}
		if _, err = OpenTunnel(t.Context(), client, tunnel.Request{}); err == nil || !strings.Contains(err.Error(), cure) {
			t.Errorf("a tunnel to %s: %v; want a cure with %q", address, err, cure)
		}
	}
}
