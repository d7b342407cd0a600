package link

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"syscall"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/socket"
)

// Diagnosis explains why an address led to no agent. The same fault gives the
// same text each time, so that a caller can log it once.
type Diagnosis struct {
	Got   string // what came back
	Cause string // the likely reason
	Fix   string

	err error
}

func (d *Diagnosis) Error() string {
	return fmt.Sprintf("got %s; likely cause: %s; fix: %s", d.Got, d.Cause, d.Fix)
}

func (d *Diagnosis) Unwrap() error { return d.err }

// diagnoseResponse explains an HTTP answer that was not a WebSocket.
func diagnoseResponse(address Address, response *http.Response) error {
	status := response.StatusCode
	d := &Diagnosis{Got: fmt.Sprintf("HTTP %d %s", status, http.StatusText(status))}
	switch from := model.AgentRole(response.Header.Get(RouteHeader)); {
	case from == model.RoleClient:
		d.Cause, d.Fix = "the address leads to a client agent", "point it, or the ingress, at the servers' HTTP port"
	case from == model.RoleServer && status == http.StatusForbidden:
		d.Cause, d.Fix = "the ingress adds an Origin header, which the link refuses", "stop it from setting Origin on "+Route
	case from == model.RoleServer, status == http.StatusUpgradeRequired, status == http.StatusSwitchingProtocols:
		d.Cause, d.Fix = "the ingress drops the Upgrade header of a WebSocket", socket.IngressFix
	case status/100 == 3:
		d.Got += ", a redirect to " + redirectTarget(response)
		d.Cause = "the ingress redirects this address, say to HTTPS or to a login page, and a node follows no redirect"
		d.Fix = "make a token with the final address in -address, or exempt " + Route + " from the redirect"
	case status == http.StatusBadGateway, status == http.StatusServiceUnavailable, status == http.StatusGatewayTimeout:
		d.Cause = "the ingress cannot reach a server"
		d.Fix = "check that the servers are up, and that the ingress's upstream is their HTTP port (8500) with the right scheme, on an address in their -client"
	case status == http.StatusUnauthorized, status == http.StatusForbidden, status == http.StatusProxyAuthRequired:
		d.Cause, d.Fix = "the ingress or a proxy wants credentials of its own, or blocks this node", "let "+Route+" through: the link authenticates itself"
	case status == http.StatusBadRequest && response.Request != nil && response.Request.URL.Scheme == "http":
		d.Cause, d.Fix = "the port expects HTTPS, or the ingress does not pass WebSockets", "use an https:// address, or "+socket.IngressFix
	case status == http.StatusBadRequest:
		d.Cause, d.Fix = "the ingress does not pass WebSockets, or asks for a client certificate", socket.IngressFix
	default:
		d.Cause = "the request did not reach a Legate server's " + Route
		d.Fix = "route " + address.Target + "/ to the servers' HTTP port, with any path prefix stripped (in nginx, end proxy_pass with a slash)"
	}
	return d
}

// redirectTarget leaves out the query, which may differ each time, and may hold a secret.
func redirectTarget(response *http.Response) string {
	to, err := response.Location()
	if err != nil {
		return "nowhere"
	}
	return fmt.Sprintf("%.200s", (&url.URL{Scheme: to.Scheme, Host: to.Host, Path: to.Path}).String())
}

// diagnoseProxy explains a proxy's answer to CONNECT, or returns nil for a good one.
func diagnoseProxy(proxy *url.URL, response *http.Response) error {
	if response.StatusCode == http.StatusOK {
		return nil
	}
	return &Diagnosis{
		Got:   fmt.Sprintf("HTTP %d %s from the proxy %s", response.StatusCode, http.StatusText(response.StatusCode), proxy.Host),
		Cause: "the proxy in HTTPS_PROXY will not or cannot connect to the ingress",
		Fix:   "allow the address on the proxy, put its credentials in HTTPS_PROXY, or list the host in NO_PROXY",
	}
}

// diagnoseRequest explains an HTTP request that got no answer.
func diagnoseRequest(address Address, err error) error {
	if d, ok := errors.AsType[*Diagnosis](err); ok {
		return d
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		cause := "the ingress's certificate is from a private CA that this system does not trust, or lacks its intermediates"
		if address.CA != "" {
			cause = "the ingress's certificate is not from the CA that the join token holds"
		}
		return &Diagnosis{"a certificate signed by an unknown authority", cause,
			"make the token with legate join-token create -ca-file CA.pem, or add that CA to this system's roots", err}
	}
	if wrong, ok := errors.AsType[x509.HostnameError](err); ok {
		return &Diagnosis{"a certificate that is not valid for " + wrong.Host, "the ingress serves another host's certificate, or the address uses a name that it lacks",
			"add the name to the ingress's certificate, or make a token with a name that it has", err}
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return &Diagnosis{"a certificate that has expired or is not yet valid", "the ingress's certificate was not renewed, or this node's clock is wrong",
			"renew the certificate, or set the clock", err}
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok || errors.Is(err, http.ErrSchemeMismatch) {
		return &Diagnosis{"plain text in answer to TLS", "that port does not speak HTTPS", "use the ingress's HTTPS port, or an http:// address", err}
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "proxyconnect" {
		return &Diagnosis{"no connection to the proxy", "the proxy in HTTPS_PROXY or HTTP_PROXY is down or misspelt", "check that variable in the agent's environment", err}
	}
	return DiagnoseNetwork(err)
}

// DiagnoseNetwork explains a connection that could not be made.
func DiagnoseNetwork(err error) error {
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return &Diagnosis{"no address for " + dns.Name, "the name is misspelt, or not yet in DNS", "check the name and this node's resolver", err}
	}
	if errors.Is(err, syscall.ECONNREFUSED) {
		return &Diagnosis{"connection refused", "nothing listens there", "start the server or the ingress, or check the address and the port", err}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return silence(err)
	}
	return &Diagnosis{fmt.Sprintf("the error %q", bare(context.Background(), err)), "the network, or the other end, broke off the connection",
		"check the route to that address, and that it is a cluster port or a URL with the right scheme", err}
}

func silence(err error) error {
	return &Diagnosis{"no answer in time", "a firewall drops the traffic, or the other end is stalled", "check that this node may reach that address and port", err}
}

// diagnoseInnerTLS explains a connection on which the link's own TLS failed.
func diagnoseInnerTLS(ctx context.Context, err error) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return silence(ctx.Err())
	}
	return &Diagnosis{fmt.Sprintf("no link handshake (%v)", bare(ctx, err)),
		"what listens there is stopping, or is not a Legate agent's cluster port (it may be an HTTP port, or Consul)",
		"use the cluster port (ports.serf_lan, 8301), or write an HTTP port as a URL", err}
}

// bare strips an error of the ephemeral ports that differ with each attempt.
func bare(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) {
		return errHungUp
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		return request.Err
	}
	return err
}

var errHungUp = errors.New("the other end hung up")
