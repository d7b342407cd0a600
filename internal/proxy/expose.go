package proxy

import (
	"errors"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync/atomic"

	"github.com/legate-mesh/legate/internal/splice"
)

// An exposedPort serves a few of the application's paths in plain text, to
// callers outside the mesh such as health checks and Prometheus.
type exposedPort struct {
	listener net.Listener
	paths    atomic.Pointer[[]ExposedPath]
}

func (p *Proxy) applyExposed(paths []ExposedPath) error {
	wanted := map[string][]ExposedPath{}
	for _, path := range paths {
		wanted[path.Listen] = append(wanted[path.Listen], path)
	}
	for at, port := range p.exposed {
		if wanted[at] == nil {
			_ = port.listener.Close()
			port.paths.Store(new([]ExposedPath))
			delete(p.exposed, at)
		}
	}
	var errs []error
	for at, paths := range wanted {
		if port := p.exposed[at]; port != nil {
			port.paths.Store(&paths)
		} else {
			errs = append(errs, p.openExposed(at, paths))
		}
	}
	return errors.Join(errs...)
}

func (p *Proxy) openExposed(at string, paths []ExposedPath) error {
	listener, err := listenPublic(p.ctx, at, paths[0].Advertised)
	if err != nil {
		return listenError("the exposed path "+paths[0].Path, err, "give it another listener_port")
	}
	port := &exposedPort{listener: listener}
	port.paths.Store(&paths)
	p.exposed[at] = port
	front := p.newFront(&p.incoming)
	p.incoming.Go(func() {
		defer front.drain()
		p.acceptAll(listener, func(conn net.Conn) {
			front.serve(splice.Plain{Conn: conn}, func(w http.ResponseWriter, r *http.Request) { p.serveExposed(port, conn, w, r) })
		})
	})
	p.log.Info("exposing paths", "address", listener.Addr().String(), "count", len(paths))
	return nil
}

func (p *Proxy) serveExposed(port *exposedPort, conn net.Conn, w http.ResponseWriter, r *http.Request) {
	x := p.begin(w, r, exposed, "", p.name)
	defer x.finish()
	paths := *port.paths.Load()
	i := slices.IndexFunc(paths, func(path ExposedPath) bool { return path.Path == x.entry.Path })
	switch {
	case i < 0:
		x.refuse(notExposed)
	case !paths[i].admits(ipOf(conn.RemoteAddr()), ipOf(conn.LocalAddr())):
		x.refuse(denied)
	default:
		to := &Inbound{Local: paths[i].Local, Protocol: paths[i].Protocol}
		x.entry.To = to.Local.Address
		x.relay(hop{path: x.entry.Path, send: func(r *http.Request) (*http.Response, error) { return p.sendLocal(r, to) }})
	}
}

// admits lets only this machine and the agent reach a path that is there for the agent's check.
func (e *ExposedPath) admits(from, at netip.Addr) bool {
	return !e.ForCheck || from.IsLoopback() || from == at || from == e.Agent
}

func ipOf(address net.Addr) netip.Addr { return address.(*net.TCPAddr).AddrPort().Addr().Unmap() }
