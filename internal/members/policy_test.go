package members

import (
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/link"
	"github.com/legate-mesh/legate/internal/model"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// policyWith returns the policy of an agent that has the settings named in words.
func policyWith(words string) policy {
	has := func(word string) bool { return strings.Contains(words, word) }
	cfg := new(config.Config)
	if has("encrypt-key") {
		cfg.Encrypt = "a2V5"
	}
	if cfg.ACL.Enabled = has("acl"); has("management") {
		cfg.ACL.Tokens.InitialManagement = "root"
	}
	cfg.TLS.InternalRPC = config.TLSProtocol{VerifyIncoming: has("incoming"), VerifyOutgoing: has("outgoing"), VerifyServerHostname: has("hostname")}
	cfg.AutoEncrypt = config.AutoEncrypt{AllowTLS: has("allow-auto"), TLS: has("use-auto")}
	return policyOf(cfg, has("by-token"))
}

// remoteWith returns an agent that is, and has shown, what words name.
func remoteWith(words string) (*link.Remote, link.Request) {
	has := func(word string) bool { return strings.Contains(words, word) }
	remote := &link.Remote{
		Profile: model.Profile{Role: model.RoleClient}, OverHTTP: has("http"),
		Shown: link.Shown{Encrypt: has("encrypt-key"), Management: has("management"), Certificate: has("cert"), ServerName: has("named")},
	}
	if has("server") {
		remote.Profile.Role = model.RoleServer
	}
	if has("token") {
		remote.Shown.Token[0] = 1
	}
	return remote, link.Request{AutoEncrypt: has("auto")}
}

func TestWhichProofAdmitsWhom(t *testing.T) {
	const refused = model.Proof("")
	for _, c := range []struct {
		settings, joiner string
		want             model.Proof
	}{
		{"", "", model.ProofNone},
		{"", "server", model.ProofNone},
		{"", "http", refused},
		{"acl", "", refused},
		{"outgoing", "cert", refused}, // certificates count only with verify_incoming
		{"by-token", "", refused},
		{"acl encrypt-key incoming", "token http", model.ProofJoinToken},
		{"encrypt-key", "", refused},
		{"acl encrypt-key", "server encrypt-key http", model.ProofSecret},
		{"encrypt-key incoming", "encrypt-key", refused},
		{"encrypt-key incoming", "cert", refused},
		{"encrypt-key incoming", "encrypt-key cert", model.ProofSecret},
		{"incoming", "server cert", model.ProofSecret},
		{"incoming hostname", "cert", model.ProofSecret},
		{"incoming hostname", "server cert", refused},
		{"incoming hostname", "server cert named", model.ProofSecret},
		{"incoming allow-auto", "auto", model.ProofAgentToken},
		{"incoming allow-auto", "server auto", refused},
		{"incoming allow-auto encrypt-key", "auto", refused},
		{"incoming", "auto", refused},
		{"acl management", "server management", model.ProofManagement},
		{"acl management", "server", refused},
		{"acl management", "management", refused},
		{"acl management encrypt-key", "server management", refused},
	} {
		got, err := policyWith(c.settings).admits(remoteWith(c.joiner))
		if got != c.want || (model.KindOf(err) == model.KindDenied) != (c.want == refused) {
			t.Errorf("with %q, %q is admitted by %q (%v), want %q", c.settings, c.joiner, got, err, c.want)
		}
	}
}

func TestWhichServerAJoinerTrusts(t *testing.T) {
	for _, c := range []struct {
		settings, server string
		want             bool
	}{
		{"", "", true},
		{"", "http", false},
		{"acl", "", false},
		{"encrypt-key", "", false},
		{"encrypt-key", "encrypt-key", true},
		{"encrypt-key outgoing", "encrypt-key", false},
		{"outgoing", "cert", true},
		{"hostname", "cert", false},
		{"use-auto", "cert", false}, // it is about to be sent the agent's token
		{"use-auto", "cert named", true},
		{"acl management", "management", true},
	} {
		remote, _ := remoteWith("server " + c.server)
		if err := policyWith(c.settings).trusts(remote); (err == nil) != c.want {
			t.Errorf("with %q, a server that shows %q gives %v", c.settings, c.server, err)
		}
	}
}
