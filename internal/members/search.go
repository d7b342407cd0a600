package members

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/legate-mesh/legate/internal/link"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/retry"
)

const (
	maxRedialPause = 2 * time.Second
	refusedPause   = 5 * time.Second // after a final refusal, whose cause only an operator can change
	// maxOverlap bounds the attempts at one URL. There can be several, since an
	// ingress may hand the next one to a server that is not stalled.
	maxOverlap   = 3
	maxComplaint = 8 // distinct failures that are logged for one address
)

// errNothingNew is the quiet outcome of an attempt that reached an agent, and gained nothing from it.
var errNothingNew = errors.New("the agent at that address had nothing new")

// search dials a changing set of addresses, each with its own backoff, so that
// one which hangs holds up no other. It logs each kind of failure once.
type search struct {
	// candidates returns the addresses in order of preference, and a channel
	// that is closed when they change.
	candidates func() ([]link.Address, <-chan struct{})
	attempt    func(context.Context, link.Address) error
	resolve    func(context.Context, link.Address) ([]link.Address, error)
	// stagger is how long an attempt has to itself before the next one starts.
	stagger time.Duration
	log     *slog.Logger

	lanes  map[link.Address]*lane
	latest *lane // started last, and not yet finished
}

// lane is the state of one address.
type lane struct {
	address  link.Address
	isName   bool           // its attempts are DNS lookups
	resolved []link.Address // what the last good lookup gave
	backoff  retry.Backoff
	due      time.Time
	started  time.Time
	running  int
	logged   []string
}

type outcome struct {
	lane     *lane
	resolved []link.Address
	err      error
}

// run searches until ctx ends, and returns when its last attempt has.
func (s *search) run(ctx context.Context) {
	var attempts sync.WaitGroup
	defer attempts.Wait()
	outcomes := make(chan outcome)
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for {
		addresses, changed := s.candidates()
		next, at := s.pick(s.arrange(addresses))
		var due <-chan time.Time
		if next != nil {
			timer.Reset(time.Until(at))
			due = timer.C
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case o := <-outcomes:
			s.finish(ctx, o)
		case <-due:
			s.start(next)
			attempts.Go(func() {
				select {
				case outcomes <- s.try(ctx, next):
				case <-ctx.Done():
				}
			})
		}
	}
}

// arrange returns the lanes of the addresses, and forgets all others that are idle.
func (s *search) arrange(addresses []link.Address) []*lane {
	var order []*lane
	kept := make(map[link.Address]*lane, len(addresses))
	var add func([]link.Address)
	add = func(addresses []link.Address) {
		for _, address := range addresses {
			if kept[address] != nil {
				continue
			}
			l := s.lanes[address]
			if l == nil {
				l = &lane{address: address, isName: isName(address), backoff: retry.Backoff{Max: maxRedialPause}}
			}
			kept[address], order = l, append(order, l)
			add(l.resolved)
		}
	}
	add(addresses)
	for address, l := range s.lanes {
		if l.running > 0 {
			kept[address] = l
		}
	}
	s.lanes = kept
	return order
}

// pick returns the lane that may start first, and when.
func (s *search) pick(order []*lane) (next *lane, at time.Time) {
	for _, l := range order {
		due := l.due
		if l.running > 0 {
			if !l.address.IsURL() || s.stagger == 0 || l.running >= maxOverlap {
				continue
			}
			due = later(due, l.started.Add(2*s.stagger))
		}
		if next == nil || due.Before(at) {
			next, at = l, due
		}
	}
	if s.latest != nil {
		at = later(at, s.latest.started.Add(s.stagger))
	}
	return next, at
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func (s *search) start(l *lane) {
	l.running++
	l.started, s.latest = time.Now(), l
}

func (s *search) try(ctx context.Context, l *lane) outcome {
	if !l.isName {
		return outcome{lane: l, err: s.attempt(ctx, l.address)}
	}
	resolved, err := s.resolve(ctx, l.address)
	return outcome{lane: l, resolved: resolved, err: err}
}

func (s *search) finish(ctx context.Context, o outcome) {
	l := o.lane
	l.running--
	if s.latest == l {
		s.latest = nil
	}
	pause := l.backoff.Next()
	switch {
	case o.err == nil && l.isName:
		l.resolved = o.resolved
	case o.err == nil, errors.Is(o.err, errNothingNew), ctx.Err() != nil:
	case errors.Is(o.err, link.ErrSelf):
		pause = time.Hour
	case model.KindOf(o.err) == model.KindDenied:
		pause = refusedPause
		fallthrough
	default:
		s.complain(ctx, l, o.err)
	}
	l.due = time.Now().Add(pause)
}

func (s *search) complain(ctx context.Context, l *lane, err error) {
	if slices.Contains(l.logged, err.Error()) || len(l.logged) >= maxComplaint {
		return
	}
	l.logged = append(l.logged, err.Error())
	level, message := slog.LevelWarn, "cannot reach a server; trying again quietly"
	switch kind := model.KindOf(err); {
	case model.IsPassing(err):
		level, message = slog.LevelInfo, "the cluster is not ready for this node yet"
	case kind == model.KindDenied || kind == model.KindConflict:
		level, message = slog.LevelError, "cannot join the cluster; trying again quietly"
	}
	s.log.Log(ctx, level, message, "address", l.address.Target, "error", err)
}

func isName(address link.Address) bool {
	_, err := netip.ParseAddrPort(address.Target)
	return err != nil && !address.IsURL()
}

// resolve returns an address for each IP that a name stands for, or any other address as it is.
func resolve(ctx context.Context, address link.Address) ([]link.Address, error) {
	if !isName(address) {
		return []link.Address{address}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, model.HandshakeTimeout)
	defer cancel()
	host, port, _ := net.SplitHostPort(address.Target) // ParseAddress has joined them
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return nil, link.DiagnoseNetwork(err)
	}
	var addresses []link.Address
	for _, ip := range ips[:min(len(ips), maxHints)] {
		addresses = append(addresses, link.Address{Target: net.JoinHostPort(ip.Unmap().String(), port)})
	}
	return addresses, nil
}
