package proxy

import (
	"context"
	"net/http"
	"strconv"
	"strings"

	"github.com/legate-mesh/legate/connect"
	"github.com/legate-mesh/legate/internal/balance"
	"github.com/legate-mesh/legate/internal/splice"
)

// localOrderKey carries an *Inbound in a request's context, to the dial that the request may need.
type localOrderKey struct{}

// newLocalTransports returns the transports to the application, whose address each request names.
func (p *Proxy) newLocalTransports() transports {
	return newTransports(p.ctx, func(ctx context.Context, _ []string) (splice.Side, error) {
		conn, err := dialLocal(p.ctx, ctx.Value(localOrderKey{}).(*Inbound))
		return splice.Plain{Conn: conn}, err
	})
}

// sendLocal sends a request to the application that config names.
func (p *Proxy) sendLocal(r *http.Request, config *Inbound) (*http.Response, error) {
	r.URL.Host = strconv.FormatUint(balance.Hash(0, config.Local.Address), 36) // it only names a pool
	answer, err := p.local.send(r.WithContext(context.WithValue(r.Context(), localOrderKey{}, config)), config.Protocol)
	if err == nil {
		// It may have passed on an answer from its own upstream, which says nothing about this request.
		delete(answer.Header, outcomeHeader)
	}
	return answer, err
}

// requestsFrom returns the handler of one mesh connection's requests.
func (p *Proxy) requestsFrom(conn *connect.Conn, port *inboundPort) http.HandlerFunc {
	caller, identity := conn.Peer(), identityOf(conn, p.service.Identity())
	return func(w http.ResponseWriter, r *http.Request) {
		if p.answerProbe(w, r, caller, port) {
			return
		}
		x := p.begin(w, r, inbound, caller.Service, p.name)
		defer x.finish()
		dropConnectionHeaders(r.Header)
		r.Header.Set(identityHeader, identity) // for a permission that matches on it
		admission, err := p.service.Admit(caller, r, x.cancel)
		if err != nil {
			if p.complaints.Allow("denied " + caller.Service) {
				p.log.Info("denied a request", "from", r.RemoteAddr, "reason", err)
			}
			x.refuse(denied)
			return
		}
		defer admission.Release()
		config := port.config.Load()
		x.entry.To = config.Local.Address
		x.relay(hop{path: admission.Path, timeout: config.RequestTimeout, idleTimeout: config.IdleTimeout,
			send: func(r *http.Request) (*http.Response, error) {
				r.Header.Set(identityHeader, identity) // again: a Connection header may have had it removed
				return p.sendLocal(r, config)
			}})
	}
}

// dropConnectionHeaders removes those that Connection names. They would never reach
// the application, so a permission must not count on them. Upgrade and TE may be passed on.
func dropConnectionHeaders(header http.Header) {
	for _, line := range header["Connection"] {
		for name := range strings.SplitSeq(line, ",") {
			if name = http.CanonicalHeaderKey(strings.TrimSpace(name)); name != "Upgrade" && name != "Te" && name != "Connection" {
				delete(header, name)
			}
		}
	}
}
