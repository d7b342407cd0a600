package config

import (
	"crypto/tls"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/legate-mesh/legate/internal/document"
)

// protocols returns each protocol's settings, with its key.
func (t *TLS) protocols() []namedProtocol {
	return []namedProtocol{{"tls.https", &t.HTTPS}, {"tls.grpc", &t.GRPC}, {"tls.internal_rpc", &t.InternalRPC}}
}

type namedProtocol struct {
	key string
	*TLSProtocol
}

// completeTLS decodes each protocol's block again, this time over tls.defaults,
// since only the document can tell an explicit false from no value.
func (l *loader) completeTLS() {
	for _, protocol := range l.TLS.protocols() {
		*protocol.TLSProtocol = l.TLS.Defaults
		for _, s := range l.applied {
			for _, field := range lookup(s.root, protocol.key) {
				l.check(protocol.key, document.Decoder{Weak: true}.Decode(field.Value, protocol.TLSProtocol))
			}
		}
	}
	cluster := &l.TLS.InternalRPC
	if l.AutoEncrypt.TLS {
		cluster.VerifyServerHostname = true
	}
	cluster.VerifyOutgoing = cluster.VerifyOutgoing || cluster.VerifyServerHostname
}

// Version returns tls_min_version as crypto/tls numbers it.
func (p TLSProtocol) Version() (uint16, error) {
	switch p.MinVersion {
	case "TLSv1_0", "tls10":
		return tls.VersionTLS10, nil
	case "TLSv1_1", "tls11":
		return tls.VersionTLS11, nil
	case "TLSv1_2", "tls12", "TLS_AUTO", "":
		return tls.VersionTLS12, nil
	case "TLSv1_3", "tls13":
		return tls.VersionTLS13, nil
	}
	return 0, fmt.Errorf("%.20q is not a TLS version: use TLSv1_2 or TLSv1_3", p.MinVersion)
}

// Ciphers returns tls_cipher_suites as crypto/tls numbers them, or nil for its defaults.
func (p TLSProtocol) Ciphers() ([]uint16, error) {
	known := slices.Concat(tls.CipherSuites(), tls.InsecureCipherSuites())
	var ids []uint16
	for _, name := range strings.Fields(strings.ReplaceAll(p.CipherSuites, ",", " ")) {
		// The ChaCha20 suites were first named without their hash.
		i := slices.IndexFunc(known, func(suite *tls.CipherSuite) bool {
			return suite.Name == name || strings.HasSuffix(name, "POLY1305") && suite.Name == name+"_SHA256"
		})
		if i < 0 {
			return nil, fmt.Errorf("%.60q is not a cipher suite: use names such as TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", name)
		}
		ids = append(ids, known[i].ID)
	}
	return ids, nil
}

func (l *loader) validateTLS() {
	issued := l.AutoEncrypt.TLS // the agent gets its certificate from the servers
	inUse := map[string]bool{"tls.https": len(l.Network.HTTPS) > 0, "tls.grpc": len(l.Network.GRPCTLS) > 0, "tls.internal_rpc": true}
	for _, p := range l.TLS.protocols() {
		// An inherited fault is reported where it was written.
		key := func(name string) string {
			if l.isSet(p.key + "." + name) {
				return p.key + "." + name
			}
			return "tls.defaults." + name
		}
		_, err := p.Version()
		l.check(key("tls_min_version"), err)
		_, err = p.Ciphers()
		l.check(key("tls_cipher_suites"), err)
		switch {
		case p.CertFile != "" && p.KeyFile == "":
			l.fail(key("cert_file"), "needs key_file too")
		case p.KeyFile != "" && p.CertFile == "":
			l.fail(key("key_file"), "needs cert_file too")
		case !inUse[p.key]:
		case p.VerifyIncoming && !p.HasCA():
			l.fail(key("verify_incoming"), "needs ca_file or ca_path, to check callers' certificates against")
		case p.VerifyIncoming && p.CertFile == "" && !issued && (l.Server || p.key != "tls.internal_rpc"):
			l.fail(key("verify_incoming"), "needs cert_file and key_file")
		}
	}
	if cluster := l.TLS.InternalRPC; cluster.VerifyOutgoing && !cluster.HasCA() {
		l.fail(l.firstSet("tls.internal_rpc.verify_outgoing", "tls.defaults.verify_outgoing", "auto_encrypt.tls", "tls.defaults.verify_server_hostname", "tls.internal_rpc.verify_server_hostname"),
			"needs ca_file or ca_path, to check the servers' certificates against")
	}
	if len(l.Network.HTTPS) > 0 && l.TLS.HTTPS.CertFile == "" && !issued {
		l.warn("ports.https", "there is no cert_file, so every HTTPS handshake will fail; `legate tls cert create` makes one")
	}
	l.validateAutoEncrypt()
}

// firstSet returns the first of the keys that was set, or else the last.
func (l *loader) firstSet(keys ...string) string {
	if i := slices.IndexFunc(keys, l.isSet); i >= 0 {
		return keys[i]
	}
	return keys[len(keys)-1]
}

func (l *loader) validateAutoEncrypt() {
	switch {
	case l.AutoEncrypt.TLS && l.Server:
		l.fail("auto_encrypt.tls", "can only be used on a client: a server sets auto_encrypt.allow_tls")
	case l.AutoEncrypt.AllowTLS && !l.Server:
		l.fail("auto_encrypt.allow_tls", "can only be used on a server: a client sets auto_encrypt.tls")
	case l.AutoEncrypt.AllowTLS && !l.Connect.Enabled:
		l.fail("auto_encrypt.allow_tls", "needs the mesh's CA to issue certificates: set connect.enabled = true")
	}
	for _, text := range l.AutoEncrypt.IPSANs {
		if _, err := netip.ParseAddr(text); err != nil {
			l.fail("auto_encrypt.ip_san", "%.60q is not an IP address", text)
		}
	}
}
