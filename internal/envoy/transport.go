package envoy

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
)

const (
	defaultHost = "127.0.0.1"
	defaultPort = 8502
)

// Transport is the way from Envoy to the agent's xDS server.
type Transport struct {
	Host   string
	Port   int
	Socket string // in place of Host and Port
	TLS    bool
	// Reason says what decided TLS.
	Reason string

	// unserved marks a default address at which, by its own report, the agent does not listen.
	unserved bool
}

func (t Transport) endpoint() (network, address string) {
	if t.Socket != "" {
		return "unix", t.Socket
	}
	return "tcp", net.JoinHostPort(t.Host, strconv.Itoa(t.Port))
}

func (t Transport) String() string {
	_, address := t.endpoint()
	return protocolName(t.TLS) + " to " + address
}

func protocolName(secure bool) string {
	if secure {
		return "TLS"
	}
	return "plain text"
}

// Choose decides where Envoy finds the agent, and whether it speaks TLS:
//
//  1. http:// or https:// on the gRPC address decides;
//  2. otherwise the agent's report does, in which TLS wins unless a port is named;
//  3. where the agent does not say, its API's use of TLS does.
//
// agent is nil if it gave no report. A choice that the report rules out is an error.
func Choose(grpcAddress string, apiUsesTLS bool, agent *Ports) (Transport, error) {
	t, scheme, err := parseAddress(grpcAddress)
	if err != nil {
		return t, fmt.Errorf("the gRPC address %q: %w", grpcAddress, err)
	}
	var plain, secure bool
	if agent != nil {
		if agent.GRPCPort <= 0 && agent.GRPCTLSPort <= 0 {
			return t, errors.New("the agent has no gRPC port, from which Envoy gets its configuration: set ports.grpc_tls or ports.grpc, and restart it")
		}
		plain, secure = agent.speaks(t)
	}
	switch {
	case scheme == "http" || scheme == "https":
		t.TLS, t.Reason = scheme == "https", "the gRPC address starts with "+scheme+"://"
	case plain != secure:
		t.TLS, t.Reason = secure, "the agent says so of that address"
	case agent != nil && t.Port == 0:
		t.TLS, t.Reason = agent.GRPCTLSPort > 0, "TLS is used if the agent has ports.grpc_tls"
	default:
		t.TLS, t.Reason = apiUsesTLS, "the agent did not say, so its HTTP address decides"
	}
	if t.Socket == "" && t.Port == 0 {
		t.setDefaultAddress(agent)
	}
	if agent == nil {
		return t, nil
	}
	return t, t.checkAgainst(agent, plain, secure, scheme != "")
}

func (t *Transport) setDefaultAddress(agent *Ports) {
	t.Host, t.Port = defaultHost, defaultPort
	if agent != nil {
		if t.Port = agent.GRPCPort; t.TLS {
			t.Port = agent.GRPCTLSPort
		}
		t.unserved = !agent.listensOn(t.Host, t.Port, t.TLS)
	}
}

// checkAgainst lets a scheme pass for a port that the agent does not know,
// which may be a forwarder's that adds TLS or takes it off.
func (t Transport) checkAgainst(agent *Ports, plain, secure, hasScheme bool) error {
	offered := agent.GRPCPort > 0 && !t.TLS || agent.GRPCTLSPort > 0 && t.TLS
	switch {
	case plain != secure && t.TLS != secure:
		return fmt.Errorf("%v cannot work: the agent speaks %s there, but %s. Leave the scheme out, or name the other port", t, protocolName(secure), t.Reason)
	case plain || secure:
		return nil
	case t.Port > 0 && (t.Port == agent.HTTPPort || t.Port == agent.HTTPSPort):
		return fmt.Errorf("%v cannot work: that is the port of the agent's HTTP API. Name its gRPC port, or leave -grpc-addr out", t)
	case !offered && !hasScheme:
		return fmt.Errorf("%v cannot work: the agent has no such port, and speaks only %s. If the port is forwarded, start its address with https:// or http://", t, protocolName(!t.TLS))
	}
	return nil
}

// parseAddress returns the zero Transport for no address.
func parseAddress(text string) (t Transport, scheme string, err error) {
	if text = strings.TrimSpace(text); text == "" {
		return t, "", nil
	}
	scheme, rest, found := strings.Cut(text, "://")
	if !found {
		scheme, rest = "", text
	}
	switch scheme = strings.ToLower(scheme); scheme {
	case "unix":
		if rest == "" {
			return t, scheme, errors.New("it names no socket")
		}
		return Transport{Socket: rest}, scheme, nil
	case "", "http", "https":
	default:
		return t, scheme, errors.New("its scheme is unknown: use https://, http://, unix:// or none")
	}
	if t.Host, t.Port, err = splitAddress(strings.TrimSuffix(rest, "/")); t.Host == "" {
		t.Host = defaultHost
	}
	if err == nil && t.Port == 0 {
		err = errPortRange
	}
	return t, scheme, err
}

var errPortRange = errors.New("the port must be a number from 1 to 65535")

func splitAddress(address string) (host string, port int, err error) {
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return "", 0, errors.New("expected HOST:PORT")
	}
	number, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return "", 0, errPortRange
	}
	return host, int(number), nil
}
