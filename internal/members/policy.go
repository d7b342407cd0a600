package members

import (
	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/link"
	"github.com/legate-mesh/legate/internal/model"
)

// policy says what an agent asks of one whose key it does not know.
type policy struct {
	encrypt    bool // an encrypt key is set
	management bool // ACLs are on, with an initial_management token

	verifyIncoming bool // a joiner needs a certificate from the operator's CA
	verifyOutgoing bool // a server that this agent dials needs one
	verifyName     bool // a server's certificate must hold serverName
	serverName     string
	autoEncrypt    bool // a client may show an agent token in place of a certificate

	// guarded is set when anything at all says that the cluster is not open to
	// anyone. A node that came by a token cannot know, and so assumes it.
	guarded bool
}

func policyOf(cfg *config.Config, byToken bool) policy {
	rpc := cfg.TLS.InternalRPC
	p := policy{
		encrypt:        cfg.EncryptKey() != nil,
		management:     cfg.ACL.Enabled && cfg.ACL.Tokens.InitialManagement != "",
		verifyIncoming: rpc.VerifyIncoming,
		verifyOutgoing: rpc.VerifyOutgoing || rpc.VerifyServerHostname || rpc.VerifyIncoming || cfg.AutoEncrypt.TLS,
		verifyName:     rpc.VerifyServerHostname || cfg.AutoEncrypt.TLS,
		autoEncrypt:    cfg.AutoEncrypt.AllowTLS,
	}
	p.guarded = byToken || cfg.ACL.Enabled || p.encrypt || p.verifyOutgoing || p.autoEncrypt || rpc.CertFile != ""
	return p
}

// wantsManagement reports whether servers know each other by their
// initial_management token. It never stands in for a secret that is configured.
func (p policy) wantsManagement() bool { return p.management && !p.encrypt && !p.verifyIncoming }

var (
	errNoProof = model.Denied("a node needs a proof to join this cluster, which has ACLs or TLS on or was joined by token. Use one of: " +
		"a token from legate join-token create; the same encrypt key on every agent; TLS certificates with verify_incoming; " +
		"auto_encrypt with an agent token; or, among servers, the same acl.tokens.initial_management")
	errOpenOverHTTP = model.Denied("a node needs a proof to join through the HTTP port: use a token from legate join-token create")
	errEncrypt      = model.Denied("the two agents do not have the same encrypt key: give both the cluster's key, or join with a token from legate join-token create")
)

// admits returns the proof by which remote may join in the role that it claims.
// With ProofJoinToken the leader has yet to check the token, and with
// ProofAgentToken the caller must check request.AgentToken.
func (p policy) admits(remote *link.Remote, request link.Request) (model.Proof, error) {
	shown, isServer := remote.Shown, remote.Profile.Role == model.RoleServer
	switch {
	case !shown.Token.IsZero():
		return model.ProofJoinToken, nil
	case p.encrypt && !shown.Encrypt:
		return "", errEncrypt
	case request.AutoEncrypt && p.autoEncrypt && !isServer:
		return model.ProofAgentToken, nil
	case p.verifyIncoming && request.AutoEncrypt && !shown.Certificate:
		return "", model.Denied("this node has auto_encrypt.tls, which the servers do not allow: set auto_encrypt.allow_tls on them")
	case p.verifyIncoming:
		if err := p.checkCertificate("the joining agent", shown, isServer); err != nil {
			return "", err
		}
		return model.ProofSecret, nil
	case p.encrypt:
		return model.ProofSecret, nil
	case isServer && p.wantsManagement() && shown.Management:
		return model.ProofManagement, nil
	case p.guarded:
		return "", errNoProof
	case remote.OverHTTP:
		return "", errOpenOverHTTP
	}
	return model.ProofNone, nil
}

// trusts returns nil if this agent's secrets vouch for the server that it has dialled.
func (p policy) trusts(remote *link.Remote) error {
	switch {
	case p.encrypt && !remote.Shown.Encrypt:
		return errEncrypt
	case p.verifyOutgoing:
		return p.checkCertificate("the server", remote.Shown, true)
	case p.encrypt, p.wantsManagement() && remote.Shown.Management:
		return nil
	case p.guarded:
		return errNoProof
	case remote.OverHTTP:
		return errOpenOverHTTP
	}
	return nil
}

// trades returns nil if this agent may swap the addresses of servers with
// remote. They are only hints: each server is checked when it is dialled.
func (p policy) trades(remote *link.Remote) error {
	if p.encrypt && !remote.Shown.Encrypt {
		return errEncrypt
	}
	if p.verifyIncoming {
		return p.checkCertificate("the other agent", remote.Shown, false)
	}
	return nil
}

func (p policy) checkCertificate(whose string, shown link.Shown, isServer bool) error {
	if !shown.Certificate {
		return model.Denied("%s has no good TLS certificate (%s): give it a cert_file and key_file from the CA in ca_file", whose, shown.CertificateFault)
	}
	if isServer && p.verifyName && !shown.ServerName {
		return model.Denied("%s acts as a server, and under verify_server_hostname its certificate must name %s: make one with legate tls cert create -server", whose, p.serverName)
	}
	return nil
}
