package diagnose

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/apiclient"
)

// These findings need an agent that other machines can reach, which no test may start.

func TestWhatIsUnsafeOnceOtherMachinesCanReachIt(t *testing.T) {
	const guarded = `"ACLsEnabled":true,"ACLDefaultPolicy":"deny",`
	for _, c := range []struct {
		config string
		status Status
		detail string
	}{
		{`"HTTPAddrs":["tcp://127.0.0.1:8500","unix:///run/a"]`, OK, "no open or unsafe"},
		{`"HTTPSAddrs":["tcp://0.0.0.0:8501"]`, Warning, "ACLs are off"},
		{`"HTTPSAddrs":["tcp://0.0.0.0:8501"],"TLS":{"HTTPS":{"VerifyIncoming":true}}`, OK, "no open or unsafe"},
		{guarded + `"HTTPAddrs":["tcp://[::]:8500"]`, Warning, "in plain HTTP"},
		{`"BindAddr":"0.0.0.0"`, Warning, "may join"},
		{`"BindAddr":"0.0.0.0","EncryptKey":"hidden"`, OK, "no open or unsafe"},
		{`"HTTPSAddrs":["tcp://0.0.0.0:8501"],"EnableRemoteScriptChecks":true`, Failed, "run commands"},
	} {
		v := &visit{api: &api.Config{Address: "127.0.0.1:8500"}, contact: &http.Response{}}
		self := `{"Config":{"Server":true},"DebugConfig":{"HTTPPort":8500,"BindAddr":"127.0.0.1",` + c.config + `}}`
		if err := json.Unmarshal([]byte(self), &v.self); err != nil {
			t.Fatal(err)
		}
		findings := v.security(t.Context())
		if last := findings[len(findings)-1]; last.Status != c.status || !strings.Contains(last.Detail, c.detail) {
			t.Errorf("%s: found %+v, want %s with %q", c.config, findings, c.status, c.detail)
		}
	}
}

func TestATokenForAnotherMachineNeedsHTTPS(t *testing.T) {
	for address, want := range map[string]Status{"agent.test:8500": Warning, "https://agent.test": OK, "localhost:8500": OK, "unix:///run/a": OK} {
		v := &visit{Doctor: Doctor{Settings: apiclient.Settings{Address: address, Token: "t"}, Getenv: func(string) string { return "" }}}
		if got := v.settings(t.Context())[0]; got.Status != want {
			t.Errorf("%s: %+v, want %s", address, got, want)
		}
	}
}

func TestANameStaysOneWordOfACure(t *testing.T) {
	for name, want := range map[string]string{"web-1.a/b": "web-1.a/b", "a b": "'a b'", "$(x)'": `'$(x)'\'''`, "*": "'*'", "": "''"} {
		if got := word(name); got != want {
			t.Errorf("word(%q) = %s, want %s", name, got, want)
		}
	}
}

func TestAnExpiredCertificateIsAFailure(t *testing.T) {
	if finding, due := expiry("the root", -time.Second); !due || finding.Status != Failed {
		t.Errorf("found %+v, due = %v", finding, due)
	}
}
