package httpapi

import (
	"context"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/relay"
	"github.com/legate-mesh/legate/internal/state"
)

// dispatch runs the request here, or relays it. Only the first agent waits for
// a leader: a later one answers at once, so that the first knows that nothing
// was applied and can try another way.
func (s *Server) dispatch(r *Request) error {
	if r.Route.Read != nil {
		if err := r.prepareRead(); err != nil {
			return err
		}
	}
	if r.Linked || r.Route.Place == OnServer || r.Route.Place == OnAgent && r.Route.Read == nil {
		position, _ := s.options.Relay.Position()
		return s.attempt(r, position)
	}
	if r.Route.Streams {
		// A stream can be sent only once, so wait for a leader before touching it.
		var position relay.Position
		err := s.options.Relay.Hold(r.Context(), false, func(p relay.Position) error {
			if position = p; !p.KnownLeader() {
				return p.Unreachable()
			}
			return nil
		})
		if err != nil {
			return err
		}
		return s.attempt(r, position)
	}
	return s.options.Relay.Hold(r.Context(), r.reads, func(position relay.Position) error {
		return s.attempt(r, position)
	})
}

func (s *Server) attempt(r *Request, position relay.Position) error {
	r.position = position
	if !s.runsHere(r) {
		return s.forward(r)
	}
	ctx := r.Context()
	if r.Consistent && position.Leading() {
		if err := s.options.Raft.VerifyLeader(ctx); err != nil {
			return err
		}
		// A lock's holder watches with ?consistent, and must hear that the lead is lost.
		var cancel context.CancelCauseFunc
		ctx, cancel = context.WithCancelCause(ctx)
		defer cancel(nil)
		defer context.AfterFunc(position.Term, func() { cancel(model.ErrNoLeader) })()
	} else if r.Route.Place == ByConsistency && r.reads && position.Leading() && !r.anyServer() {
		if err := s.options.Raft.VerifyLease(ctx); err != nil {
			return err
		}
	}
	if r.Route.Read != nil {
		return s.serveRead(ctx, r)
	}
	r.Caller = ops.Caller{Token: r.token, Node: r.Origin.Name, Grant: ops.Grant(ops.Nobody)}
	if r.Route.Access != Public && r.Route.Access != NodeKey {
		grant, err := s.options.Tokens.Resolve(ctx, r.token)
		if err != nil {
			return err
		}
		r.Caller.Grant = grant
	}
	return r.Route.Serve(r)
}

func (s *Server) runsHere(r *Request) bool {
	position := r.position
	switch place := r.Route.Place; {
	case place == OnAgent || position.Leading():
		return true
	case place == OnServer:
		return position.Server
	case place == OnLeader || r.Consistent:
		return false
	case position.Server:
		return r.anyServer()
	case r.Route.Read == nil || !state.Replicable(r.read.Topic):
		return false
	default:
		// With no link, what the replica holds is better than no answer.
		return position.Next == "" || r.anyServer() && s.options.HoldsReplica()
	}
}

// anyServer reports whether a read can do without the leader.
func (r *Request) anyServer() bool {
	if r.Stale {
		return r.maxStale == 0 || r.lastContact() <= r.maxStale
	}
	return r.Cached || r.Index > 0
}
