package replica

import (
	"context"
	"errors"
	"io"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/legate-mesh/legate/internal/link"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/retry"
)

// steadyStream is how long a stream must have lasted for the next to start without delay.
const steadyStream = time.Second

// Run keeps a stream open on each link that the agent has, until ctx ends.
// trouble hears why a stream ended while its link went on.
func (r *Replica) Run(ctx context.Context, trouble func(error)) {
	var backoff retry.Backoff
	for ctx.Err() == nil {
		position, moved := r.config.Relay.Position()
		var again <-chan time.Time
		if position.Next != "" {
			began := time.Now()
			conn, err := r.config.Relay.Upgrade(ctx, position, Path)
			if err == nil {
				err = r.exchange(ctx, conn)
			}
			if time.Since(began) > steadyStream {
				backoff.Reset()
			} else if now, _ := r.config.Relay.Position(); now.Next == position.Next && ctx.Err() == nil && !isLinkFault(err) {
				trouble(err)
			}
			again = time.After(backoff.Next())
		}
		select {
		case <-moved:
		case <-again:
		case <-ctx.Done():
		}
	}
}

// isLinkFault reports whether err is one that the link logs by itself.
func isLinkFault(err error) bool { return model.IsPassing(err) || errors.Is(err, link.ErrClosed) }

// exchange subscribes to all that is held and takes in updates, until conn fails.
func (r *Replica) exchange(ctx context.Context, conn io.ReadWriteCloser) error {
	r.mu.Lock()
	r.changed = make(map[uint64]struct{})
	for id := range r.byID {
		r.noteLocked(id)
	}
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.changed = nil
	}()

	s := newStream(conn, conn)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return r.sendRequests(ctx, s) })
	group.Go(func() error { return r.receiveUpdates(s) })
	<-ctx.Done()
	_ = conn.Close() // wakes both
	return group.Wait()
}

func (r *Replica) sendRequests(ctx context.Context, s *stream) error {
	for _, held := range r.takeRequests() {
		if err := send(s, held); err != nil {
			return err
		}
	}
	for {
		token, tokenChanged := r.config.AgentToken()
		if err := send(s, request{AgentToken: &token}); err != nil {
			return err
		}
		for waiting := true; waiting; {
			for _, next := range r.takeRequests() {
				if err := send(s, next); err != nil {
					return err
				}
			}
			select {
			case <-r.wake:
			case <-tokenChanged:
				waiting = false
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
}

// takeRequests returns what the server has not been told yet.
func (r *Replica) takeRequests() []request {
	r.mu.Lock()
	defer r.mu.Unlock()
	var requests []request
	for id := range r.changed {
		next := request{ID: id, Drop: true}
		if e := r.byID[id]; e != nil {
			next = request{ID: id, Key: e.key}
			if old, _ := e.value.Get(); old.view != nil {
				next.Known = old.view.Index(e.key.Topic)
			}
		}
		requests = append(requests, next)
	}
	clear(r.changed)
	return requests
}

func (r *Replica) receiveUpdates(s *stream) error {
	for {
		u, err := receive[update](s)
		switch {
		case err != nil:
			return err
		case u.Whole != nil:
			r.setStanding(*u.Whole)
		case u.Error != "":
			r.deliver(u.ID, held{err: model.Errorf(u.ErrorKind, "%s", u.Error)})
		default:
			frame, err := s.frame(maxViewBytes)
			if err != nil {
				return err
			}
			view, err := r.config.Decode(frame)
			r.deliver(u.ID, held{view: view, err: err})
		}
	}
}

func (r *Replica) deliver(id uint64, next held) {
	r.mu.Lock()
	e := r.byID[id]
	r.mu.Unlock()
	if e == nil || r.withholds(e.key) {
		return
	}
	old, _ := e.value.Get()
	topic := e.key.Topic
	switch {
	case model.IsPassing(next.err) && old.view != nil:
		return // what is held is better than nothing
	case next.err != nil && !model.IsPassing(next.err):
		defer e.end()
	case old.view != nil && next.view != nil && next.view.Index(topic) < old.view.Index(topic):
		defer r.config.Rewound()
	}
	e.value.Set(next)
}

func (r *Replica) setStanding(whole bool) {
	r.standing.Set(standingOf(whole))
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.byID {
		if r.withholds(e.key) {
			e.value.Set(held{err: errWithheld})
		}
	}
}
