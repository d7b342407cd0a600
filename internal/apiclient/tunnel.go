package apiclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"reflect"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/socket"
	"github.com/legate-mesh/legate/internal/tunnel"
)

// tunnelTimeout bounds an opening. It is longer than an agent takes to refuse.
const tunnelTimeout = 13 * time.Second

// agentHeader is on every answer of an agent's API, Consul's too, and on none of an ingress's own.
const agentHeader = "X-Consul-Default-Acl-Policy"

// OpenTunnel opens a tunnel through the agent that client reaches. The tunnel
// outlives ctx. A failure is a *tunnel.Refusal, unless ctx has ended.
func OpenTunnel(ctx context.Context, client *api.Client, request tunnel.Request) (*tunnel.Conn, error) {
	carrier, _, err := dialTunnel(ctx, client, request)
	if err != nil {
		return nil, err
	}
	return tunnel.Caller(carrier), nil
}

// OpenTunnelAt is OpenTunnel with just the given settings. A client would add those of this process's environment.
func OpenTunnelAt(ctx context.Context, config *api.Config, request tunnel.Request) (*tunnel.Conn, error) {
	carrier, _, err := dialTunnelAt(ctx, config, nil, request)
	if err != nil {
		return nil, err
	}
	return tunnel.Caller(carrier), nil
}

// CheckTunnel is OpenTunnel, but the target dials nothing. It returns the address that the target's node advertises.
func CheckTunnel(ctx context.Context, client *api.Client, request tunnel.Request) (netip.Addr, error) {
	request.Check = true
	carrier, header, err := dialTunnel(ctx, client, request)
	if err != nil {
		return netip.Addr{}, err
	}
	_ = carrier.Close()
	advertised, _ := netip.ParseAddr(header.Get(tunnel.AddressHeader)) // an ingress may have dropped it
	return advertised, nil
}

func dialTunnel(ctx context.Context, client *api.Client, request tunnel.Request) (net.Conn, http.Header, error) {
	config, err := configOf(client)
	if err != nil {
		return nil, nil, err
	}
	return dialTunnelAt(ctx, config, client.Headers(), request)
}

func dialTunnelAt(ctx context.Context, config *api.Config, extra http.Header, request tunnel.Request) (net.Conn, http.Header, error) {
	address := url.URL{Scheme: config.Scheme, Host: config.Address, Path: config.PathPrefix + request.Route(), RawQuery: request.Query().Encode()}
	if strings.HasPrefix(address.Host, "/") {
		address.Host = "localhost" // the transport dials a Unix socket
	}
	sent := http.Request{Header: http.Header{}}
	if extra != nil {
		sent.Header = extra
	}
	if config.Token != "" {
		sent.Header.Set("X-Consul-Token", config.Token)
	}
	if auth := config.HttpAuth; auth != nil {
		sent.SetBasicAuth(auth.Username, auth.Password)
	}
	via := cmp.Or(config.HttpClient.Transport, http.DefaultTransport)
	own, isOwn := via.(explainingTransport)
	if isOwn {
		via = own.Transport // socket.Dial joins the writes of a standard transport only
	}
	opening, cancel := context.WithTimeout(ctx, tunnelTimeout)
	defer cancel()
	conn, response, err := socket.Dial(opening, via, address.String(), tunnel.Protocol, sent.Header) //nolint:bodyclose // Dial has closed it
	switch {
	case err == nil:
		return conn, response.Header, nil
	case response != nil:
		return nil, nil, refusalIn(response, config.Address)
	case ctx.Err() != nil:
		return nil, nil, ctx.Err()
	case opening.Err() != nil:
		return nil, nil, tunnel.Refuse(tunnel.Unreachable, "%s gave no answer in %s; check the agent there, or that the ingress passes WebSockets", config.Address, tunnelTimeout)
	}
	if cause, ok := errors.AsType[*url.Error](err); ok {
		err = cause.Err
	}
	if isOwn {
		err = own.explain(err)
	}
	return nil, nil, &tunnel.Refusal{Fault: tunnel.Unreachable, Message: err.Error()}
}

// refusalIn explains an answer that was not a WebSocket.
func refusalIn(response *http.Response, address string) error {
	body, _ := io.ReadAll(response.Body) // socket.Dial has bounded it
	text, status := strings.TrimSpace(string(body)), response.StatusCode
	got := fmt.Sprintf("%s answered HTTP %d %s", address, status, http.StatusText(status))
	switch fault, fromAgent := tunnel.Fault(response.Header.Get(tunnel.FaultHeader)), response.Header.Get(agentHeader) != ""; {
	case fault != "":
		return &tunnel.Refusal{Fault: fault, Message: text}
	case fromAgent && status == http.StatusForbidden && strings.HasSuffix(text, "ACL not found"):
		return tunnel.Refuse(tunnel.Denied, "%s; give a live token with -token or LEGATE_HTTP_TOKEN", text)
	case fromAgent && status == http.StatusForbidden:
		return &tunnel.Refusal{Fault: tunnel.Denied, Message: text}
	case fromAgent && status == http.StatusInternalServerError:
		return &tunnel.Refusal{Fault: tunnel.Unreachable, Message: text}
	case fromAgent && status == http.StatusBadRequest:
		return &tunnel.Refusal{Fault: tunnel.Malformed, Message: text}
	case status == http.StatusNotFound:
		return tunnel.Refuse(tunnel.Malformed, "%s; name a Legate agent, or an ingress that passes it the whole of /v1/, with any path prefix", got)
	case status == http.StatusBadGateway, status == http.StatusServiceUnavailable, status == http.StatusGatewayTimeout:
		return tunnel.Refuse(tunnel.Unreachable, "%s; check that the servers are up, and that the ingress reaches their HTTP port", got)
	case status/100 == 3:
		return tunnel.Refuse(tunnel.NoWebSocket, "%s, and a tunnel follows no redirect; give the final address in -http-addr", got)
	}
	return tunnel.Refuse(tunnel.NoWebSocket, "%s, and did not open one; check the address's scheme, and %s", got, socket.IngressFix)
}

// configOf returns how client reaches its agent. consul/api has no call that
// upgrades a connection and no accessor for this, and a program that brings its
// own client must get relays too. A test fails if a new version moves the field.
func configOf(client *api.Client) (*api.Config, error) {
	field := reflect.ValueOf(client).Elem().FieldByName("config")
	if !field.IsValid() || field.Type() != reflect.TypeFor[api.Config]() {
		return nil, errors.New("this version of consul/api cannot open tunnels")
	}
	return (*api.Config)(field.Addr().UnsafePointer()), nil
}
