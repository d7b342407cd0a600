package httpapi

import (
	"context"
	"math"
	"net/http"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops/forward"
	"github.com/legate-mesh/legate/internal/socket"
	"github.com/legate-mesh/legate/internal/tunnel"
)

// TunnelRoutes returns the routes of forwards and mesh relays. Each opens its
// tunnel before it accepts the WebSocket, so that a refusal has a status.
func TunnelRoutes(service *forward.Service) []Route {
	serve := func(r *Request) error { return serveTunnel(r, service) }
	return []Route{
		{Method: http.MethodGet, Path: tunnel.ForwardRoute, Place: OnAgent, Access: Checked, Serve: serve},
		{Method: http.MethodGet, Path: tunnel.RelayRoute, Place: OnAgent, Access: Checked, Serve: serve},
	}
}

// opensTunnel reports whether a route can change things although its method is GET.
func opensTunnel(route *Route) bool {
	return route.Path == tunnel.ForwardRoute || route.Path == tunnel.RelayRoute
}

func serveTunnel(r *Request, service *forward.Service) error {
	request, err := tunnelRequest(r)
	if err != nil {
		return err
	}
	for key, value := range forward.Describe(request) {
		r.Note(key, value)
	}
	if _, fromBrowser := r.HTTP.Header["Origin"]; fromBrowser {
		return model.Denied("Permission denied: a tunnel is not for web pages, so a request with an Origin header is refused; if the ingress adds one, stop it")
	}
	call := &forward.Call{Request: request, Token: r.Caller.Token, Accessor: r.Caller.Rights.Accessor(), Entry: r.Origin.Name, Source: r.Source()}
	if !socket.Asked(r.HTTP) {
		r.refuseTunnel(withoutUpgrade(r.Context(), service, call))
		return nil
	}
	t, err := service.Open(r.Context(), call)
	if err != nil {
		r.refuseTunnel(err)
		return nil
	}
	defer t.Close()
	r.Writer.Header().Set(tunnel.AddressHeader, t.Advertises)
	if conn, err := socket.Accept(r.Writer, r.HTTP, tunnel.Protocol); err == nil {
		service.Carry(r.Context(), call, t, conn)
	}
	return nil
}

// withoutUpgrade returns the refusal of a call that asks for no WebSocket. Only
// a denial comes first: an ingress that drops the header takes nodes offline too.
func withoutUpgrade(ctx context.Context, service *forward.Service, call *forward.Call) error {
	call.Request.Check, call.Request.Patient = true, false
	t, err := service.Open(ctx, call)
	if err == nil {
		t.Close()
	} else if tunnel.FaultOf(err).Forbids() {
		return err
	}
	return tunnel.Refuse(tunnel.NoWebSocket, "the request came without its Upgrade and Connection headers; %s", socket.IngressFix)
}

func tunnelRequest(r *Request) (request tunnel.Request, err error) {
	request = tunnel.Request{Node: r.Query.Get("node"), Service: r.Query.Get("service"), Source: r.Query.Get("source"), Instance: r.Query.Get("instance")}
	port, err := r.Uint("port")
	if err != nil || port > math.MaxUint16 {
		return request, model.Invalid("Invalid port: %.40q is not a number from 1 to 65535", r.Query.Get("port"))
	}
	request.Port = uint16(port)
	if request.Check, err = r.Bool("check"); err != nil {
		return request, err
	}
	if request.Patient, err = r.Bool("patient"); err != nil {
		return request, err
	}
	if request.Route() != r.Route.Path {
		return request, model.Invalid("Invalid request: %s needs ?source, and %s takes none", tunnel.RelayRoute, tunnel.ForwardRoute)
	}
	if err := request.Validate(); err != nil {
		return request, model.Invalid("Invalid request: %w", err)
	}
	return request, nil
}

// refuseTunnel avoids 502, 503 and 504, which an ingress takes for a dead server and may replace with a page of its own.
func (r *Request) refuseTunnel(err error) {
	fault, status := tunnel.FaultOf(err), http.StatusInternalServerError
	switch fault {
	case tunnel.Denied, tunnel.PortBarred, tunnel.AddressBarred:
		status = http.StatusForbidden
	case tunnel.NoTarget:
		status = http.StatusNotFound
	case tunnel.Offline, tunnel.NotListening:
		status = http.StatusConflict
	case tunnel.Crowded:
		status = http.StatusTooManyRequests
	case tunnel.NoWebSocket:
		status = http.StatusUpgradeRequired
	case tunnel.Malformed:
		status = http.StatusBadRequest
	}
	r.failure = model.Refused("%w", err)
	r.Writer.Header().Set(tunnel.FaultHeader, string(fault))
	r.Text(status, err.Error())
}
