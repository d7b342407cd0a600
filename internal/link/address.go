package link

import (
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/legate-mesh/legate/internal/model"
)

// DefaultPort is the cluster port of an address that names none.
const DefaultPort = 8301

const (
	maxAddressLength = 512
	maxCACerts       = 8
	maxCABytes       = 16 << 10
)

// Address is where an agent can be dialled. It is comparable.
type Address struct {
	// Target is HOST:PORT for a cluster port, or the http(s) URL under which
	// the API is served, with no final slash.
	Target string
	// CA holds the DER certificates that verify an https Target, one after
	// another. If it is empty, the system's roots do.
	CA string
}

// ParseAddress reads HOST, HOST:PORT, or an http or https URL.
func ParseAddress(text string) (Address, error) {
	text = strings.TrimSpace(text)
	if len(text) > maxAddressLength {
		return Address{}, model.Invalid("address %.40q is longer than %d bytes", text, maxAddressLength)
	}
	scheme, rest, hasScheme := strings.Cut(text, "://")
	if !hasScheme {
		return parseHostPort(text)
	}
	switch strings.ToLower(scheme) {
	case "tcp":
		return parseHostPort(rest)
	case "http", "ws":
		return parseURL("http://" + rest)
	case "https", "wss":
		return parseURL("https://" + rest)
	}
	return Address{}, model.Invalid("address has the unknown scheme %.20q: use https://HOST[/PREFIX] for an ingress, or HOST[:PORT] for a cluster port", scheme)
}

func parseHostPort(text string) (Address, error) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port = strings.TrimSuffix(strings.TrimPrefix(text, "["), "]"), strconv.Itoa(DefaultPort)
	}
	if ip, err := netip.ParseAddr(host); err == nil {
		host = ip.String()
	} else if !isHostName(host) {
		return Address{}, model.Invalid("address %q is not HOST, HOST:PORT or a URL that starts with https://", text)
	}
	if !isPort(port) {
		return Address{}, model.Invalid("address %q has no valid port", text)
	}
	return Address{Target: net.JoinHostPort(host, port)}, nil
}

func isHostName(host string) bool {
	return host != "" && !strings.ContainsFunc(host, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune(".-_", r)
	})
}

func isPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return err == nil && port > 0
}

func parseURL(text string) (Address, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Hostname() == "" || u.Port() != "" && !isPort(u.Port()):
		return Address{}, model.Invalid("address is not a valid URL: write it as https://HOST[:PORT][/PREFIX]")
	case u.User != nil || u.RawQuery != "" || u.ForceQuery || u.Fragment != "":
		return Address{}, model.Invalid("the address of %s must have no user, query or fragment", u.Host)
	}
	return Address{Target: strings.TrimRight(u.String(), "/")}, nil
}

// IsURL reports whether the address is an HTTP(S) port or an ingress.
func (a Address) IsURL() bool { return strings.Contains(a.Target, "://") }

func (a Address) String() string { return a.Target }

// WithCA returns the address with the certificates in PEM text as its only roots.
func (a Address) WithCA(text []byte) (Address, error) {
	if !strings.HasPrefix(a.Target, "https://") {
		return Address{}, model.Invalid("a CA is of use only with an https:// address, and %s is not one", a.Target)
	}
	var der []byte
	count := 0
	text = []byte(strings.TrimPrefix(string(text), "\ufeff"))
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			der, count = append(der, block.Bytes...), count+1
		}
	}
	if count > maxCACerts || len(der) > maxCABytes {
		return Address{}, model.Invalid("the CA file holds more than %d certificates or %d bytes: give only the CA that signed the ingress's certificate", maxCACerts, maxCABytes)
	}
	a.CA = string(der)
	if certs, err := a.Roots(); err != nil || len(certs) == 0 {
		return Address{}, model.Invalid("the CA file holds no valid PEM certificate")
	}
	return a, nil
}

// Roots returns the certificates in CA.
func (a Address) Roots() ([]*x509.Certificate, error) { return x509.ParseCertificates([]byte(a.CA)) }
