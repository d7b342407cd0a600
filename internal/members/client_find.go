package members

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/legate-mesh/legate/internal/link"
	"github.com/legate-mesh/legate/internal/model"
)

// clientStagger is how long a client waits on one server before it also dials the next.
const clientStagger = 500 * time.Millisecond

// foundServer is a connection that a server has welcomed.
type foundServer struct {
	address link.Address
	conn    *link.Conn
	welcome link.Welcome
}

// finder is one search for a server.
type finder struct {
	*Client
	current *link.Session // a link to a server with no leader, or nil
	// turn lets one attempt at a time ask for a link. Were two to be welcomed,
	// the server would keep the later and the client the earlier.
	turn chan struct{}
	stop context.CancelFunc

	mu    sync.Mutex
	found *foundServer
	fatal error
}

// find dials until a server welcomes the client. If up has a link, that must be
// a server with a leader. It returns nil when ctx ends or the link changes first.
func (c *Client) find(ctx context.Context, up uplink, changed <-chan struct{}) (*foundServer, error) {
	ctx, cancel := context.WithCancel(ctx)
	f := &finder{Client: c, current: up.session, turn: make(chan struct{}, 1), stop: cancel}
	order := rand.Int() //nolint:gosec // it only spreads clients over servers
	s := &search{attempt: f.attempt, resolve: resolve, stagger: clientStagger, log: c.log}
	s.candidates = func() ([]link.Address, <-chan struct{}) { return c.candidates(up.address, order) }

	var searching sync.WaitGroup
	searching.Go(func() { s.run(ctx) })
	select {
	case <-changed:
	case <-ctx.Done():
	}
	cancel()
	searching.Wait()
	return f.found, f.fatal
}

// candidates returns the addresses to try, rotated by order, with the one that has just failed last.
func (c *Client) candidates(last link.Address, order int) ([]link.Address, <-chan struct{}) {
	entrances, changed := c.entrances()
	rotated := func(addresses []link.Address) []link.Address {
		at := order % max(len(addresses), 1)
		return slices.Concat(addresses[at:], addresses[:at])
	}
	addresses := slices.Concat(rotated(clusterAddresses(c.memory.get().Servers)), rotated(entrances))
	if slices.Contains(addresses, last) {
		addresses = append(slices.DeleteFunc(addresses, func(a link.Address) bool { return a == last }), last)
	}
	return addresses, changed
}

func (f *finder) attempt(ctx context.Context, address link.Address) error {
	hasTurn := false
	conn, welcome, err := f.dialer.Dial(ctx, address, func(remote *link.Remote) (link.Request, error) {
		if remote.Profile.Role != model.RoleServer {
			return f.tradeRequest(remote, f.memory.get().Servers)
		}
		if err := f.trustServer(remote); err != nil {
			return link.Request{}, err
		}
		if f.current != nil && f.current.Peer().ID == remote.Profile.Node.ID {
			return link.Request{}, errNothingNew
		}
		select {
		case f.turn <- struct{}{}:
			hasTurn = true
		case <-ctx.Done():
			return link.Request{}, ctx.Err()
		}
		request := f.request(link.ForLink)
		request.NeedLeader = f.current != nil
		return request, nil
	})
	if err == nil {
		if err = f.take(address, conn, welcome); err == nil {
			return nil
		}
		_ = conn.Close()
	}
	if f.isFatal(err) {
		f.finish(nil, err)
	} else if hasTurn {
		<-f.turn
	}
	if f.current != nil && model.IsPassing(err) {
		return errNothingNew // that server has no leader either
	}
	return err
}

// take ends the search with a connection, if it is to a server.
func (f *finder) take(address link.Address, conn *link.Conn, welcome link.Welcome) error {
	if conn.Remote.Profile.Role != model.RoleServer {
		f.seeds.add(clusterAddresses(welcome.Servers)...)
		return errNothingNew
	}
	if err := f.joined(address, conn, welcome); err != nil {
		return err
	}
	f.finish(&foundServer{address: address, conn: conn, welcome: welcome}, nil)
	return nil
}

func (f *finder) finish(found *foundServer, fatal error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if found != nil {
		f.found, f.fatal = found, nil
	} else if f.found == nil {
		f.fatal = fatal
	}
	f.stop()
}
