package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/legate-mesh/legate/connect"
	"github.com/legate-mesh/legate/internal/chain"
	"github.com/legate-mesh/legate/internal/splice"
)

// upstreamPort is a listener that the local service calls.
type upstreamPort struct {
	listener net.Listener
	config   Upstream
	plans    planner
	front    *front
}

func (p *Proxy) applyUpstreams(configs []Upstream) error {
	// Closing comes first: a port may pass from one address to another that overlaps it.
	for at := range p.upstreams {
		if !slices.ContainsFunc(configs, func(u Upstream) bool { return u.Listen == at }) {
			p.closeUpstream(at)
		}
	}
	var errs []error
	taken := map[Endpoint]connect.Target{}
	for _, config := range configs {
		if other, twice := taken[config.Listen]; twice {
			errs = append(errs, fmt.Errorf("the upstreams %s and %s are both on %s: give each a port of its own", other, config.Target, config.Listen.Address))
			continue
		}
		taken[config.Listen] = config.Target
		errs = append(errs, p.applyUpstream(config))
	}
	return errors.Join(errs...)
}

func (p *Proxy) applyUpstream(config Upstream) error {
	port := p.upstreams[config.Listen]
	isNew := port == nil
	if isNew {
		listener, err := listenLocal(p.ctx, config.Listen)
		if err != nil {
			return listenError("the upstream "+config.Target.String(), err, "give the upstream another port")
		}
		port = &upstreamPort{listener: listener, plans: planner{proxy: p}, front: p.newFront(&p.outgoing)}
		p.upstreams[config.Listen] = port
	} else if port.config == config {
		return nil
	}
	port.config = config
	port.plans.follow(config)
	if config.SocketMode != 0 {
		if err := os.Chmod(config.Listen.Address, config.SocketMode); err != nil {
			p.closeUpstream(config.Listen)
			return err
		}
	}
	if isNew {
		p.outgoing.Go(func() {
			p.acceptAll(port.listener, func(local net.Conn) { p.outgoing.Go(func() { p.serveUpstream(local, port) }) })
		})
	}
	p.log.Info("listening for an upstream", "address", port.listener.Addr().String(), "upstream", config.Target.Name)
	return nil
}

func (p *Proxy) closeUpstream(at Endpoint) {
	port := p.upstreams[at]
	delete(p.upstreams, at)
	_ = port.listener.Close()
	port.front.drain()
	port.plans.close()
	p.log.Info("closed an upstream's port", "address", at.Address, "upstream", port.config.Target.Name)
}

func (p *Proxy) serveUpstream(local net.Conn, port *upstreamPort) {
	plan, err := port.plans.current(p.ctx)
	if chain.IsHTTP(plan.Protocol) {
		port.front.serve(splice.Plain{Conn: local}, func(w http.ResponseWriter, r *http.Request) { p.routeRequest(&port.plans, w, r) })
		return
	}
	entry := newEntry(outbound, p.name, plan.Target.Name, local.RemoteAddr().String())
	var mesh *connect.Conn
	var to candidate
	if err == nil {
		mesh, to, err = p.dialUpstream(plan, local.RemoteAddr())
	}
	if err != nil {
		p.complain("cannot reach an upstream", plan.Listen.Address, err)
		splice.Plain{Conn: local}.Reset()
		p.notConnected(entry, unreachable)
		return
	}
	entry.Destination, entry.To = to.cluster.target.Name, to.Instance.Address()
	to.Active.Add(1)
	// A new goroutine, so that the connection does not keep the stack that the handshake grew.
	p.outgoing.Go(func() {
		defer to.Active.Add(-1)
		p.whileConnected(&entry, func() { entry.Sent, entry.Received = join(plan.raw, mesh, local) })
	})
}

func (p *Proxy) dialUpstream(plan *plan, from net.Addr) (*connect.Conn, candidate, error) {
	resolver := plan.table.Resolvers[0]
	search, err := plan.search(resolver, resolver.ForConnection(from))
	for err == nil {
		var next candidate
		if next, err = search.next(p.ctx); err != nil {
			break
		}
		ctx, cancel := context.WithTimeout(p.ctx, next.within)
		conn, failure := p.service.DialInstance(ctx, next.Instance)
		cancel()
		if failure == nil {
			next.cluster.pool.Dialled(next.member, true, time.Now())
			return conn, next, nil
		}
		search.missed(next, failure)
	}
	return nil, candidate{}, err
}
