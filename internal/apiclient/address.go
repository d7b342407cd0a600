package apiclient

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
)

// address is a parsed agent address.
type address struct {
	scheme, host, prefix string
	socket               string // the path of a Unix socket, if that is what to dial
}

func (a address) String() string {
	if a.socket != "" {
		return "unix://" + a.socket
	}
	return a.scheme + "://" + a.host + a.prefix
}

// parseAddress reads an address. TLS is on if either the scheme or useTLS asks for it.
func parseAddress(text string, useTLS bool) (address, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		text = DefaultAddress
	}
	scheme, rest, found := strings.Cut(text, "://")
	if !found {
		scheme, rest = "http", text
	}
	at := address{scheme: "http"}
	if useTLS {
		at.scheme = "https"
	}
	switch strings.ToLower(scheme) {
	case "unix":
		at.host, at.socket = "localhost", rest
		return at, nil
	case "https":
		at.scheme = "https"
	case "http":
	default:
		return at, fmt.Errorf("the agent address %q has an unknown scheme: use http://, https:// or unix://", text)
	}
	host, path, _ := strings.Cut(rest, "/")
	if strings.Contains(host, "@") { // not quoted, since it may hold a password
		return at, errors.New("the agent address holds a user's name: give that in LEGATE_HTTP_AUTH, as USER:PASSWORD")
	}
	if host == "" {
		return at, fmt.Errorf("the agent address %q names no host", text)
	}
	at.host = host
	if path = strings.TrimRight(path, "/"); path != "" {
		at.prefix = "/" + path
	}
	return at, nil
}

// UnreachableError reports that a request never got to the agent, and what to do about it.
type UnreachableError struct {
	Address string
	Cure    string
	Err     error
}

func (e *UnreachableError) Error() string {
	return fmt.Sprintf("cannot reach the agent at %s: %v (%s)", e.Address, e.Err, e.Cure)
}

func (e *UnreachableError) Unwrap() error { return e.Err }

// explainingTransport adds the cure to the usual ways of missing an agent.
type explainingTransport struct {
	*http.Transport
	address string
}

func (t explainingTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.Transport.RoundTrip(req)
	if err == nil || req.Context().Err() != nil {
		return resp, err
	}
	return nil, t.explain(err)
}

func (t explainingTransport) explain(err error) error {
	if cure := cureFor(err); cure != "" {
		return &UnreachableError{Address: t.address, Cure: cure, Err: err}
	}
	return err
}

func cureFor(err error) string {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "give its CA with -ca-file or LEGATE_CACERT, and the name in its certificate with -tls-server-name"
	}
	// An http.Client puts the second error in the place of the first.
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok || errors.Is(err, http.ErrSchemeMismatch) {
		return "that port does not speak TLS: use http:// and unset LEGATE_HTTP_SSL and CONSUL_HTTP_SSL, or name the agent's HTTPS port"
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		switch op.Op {
		case "dial":
			return "start one with `legate agent -dev`, or name yours with -http-addr or LEGATE_HTTP_ADDR"
		case "remote error":
			return "if it verifies its clients, give a certificate with -client-cert and -client-key"
		}
	}
	return ""
}
