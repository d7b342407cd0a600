package replica

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/relay"
	"github.com/legate-mesh/legate/internal/state"
	"github.com/legate-mesh/legate/internal/watch"
)

// Publisher is a server's side of its clients' replicas.
type Publisher struct {
	store    *state.Store
	catchUp  func(context.Context) error
	rights   Rights
	extracts extracts
}

// Rights returns what the token with a secret may do. It is nil with ACLs off.
type Rights func(ctx context.Context, secret string) (*acl.Authorizer, error)

// NewPublisher returns the Publisher of store. catchUp makes the store as new as the leader's.
func NewPublisher(store *state.Store, catchUp func(context.Context) error, rights Rights) *Publisher {
	return &Publisher{store: store, catchUp: catchUp, rights: rights, extracts: extracts{byTopic: make(map[state.Topic]*extract)}}
}

// maxSubscriptions bounds those of one node.
const maxSubscriptions = 1 << 16

// session is one client's stream.
type session struct {
	*Publisher
	node     relay.Origin
	stream   *stream
	standing watch.Value[standing]

	lifetime   context.Context // of the stream
	introduced chan struct{}   // closed once the client has named all that it came with
	ordering   sync.Mutex
	rulesSent  uint64 // the index of all tokens when they were last settled; guarded by ordering

	running sync.WaitGroup
	mu      sync.Mutex
	outlets map[uint64]*outlet
}

// Serve feeds node's replica over conn, until that fails or ctx ends. It closes conn.
func (p *Publisher) Serve(ctx context.Context, node relay.Origin, conn io.ReadWriteCloser) {
	s := &session{Publisher: p, node: node, stream: newStream(conn, conn), outlets: make(map[uint64]*outlet), introduced: make(chan struct{})}
	introduce := sync.OnceFunc(func() { close(s.introduced) })
	ctx, cancel := context.WithCancel(ctx)
	s.lifetime = ctx
	defer s.running.Wait()
	defer cancel()
	s.running.Go(func() {
		<-ctx.Done()
		_ = conn.Close() // wakes the reader and any blocked writer
	})

	stopJudging := func() {}
	for {
		r, err := receive[request](s.stream)
		switch {
		case err != nil:
			return
		case r.AgentToken != nil:
			introduce()
			stopJudging()
			stopJudging = s.judge(ctx, *r.AgentToken)
		case r.Drop:
			s.end(r.ID)
		default:
			s.begin(ctx, r)
		}
	}
}

// judge tells the node whether it may hold topics whole, and again whenever its token changes.
func (s *session) judge(ctx context.Context, agentToken string) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan struct{})
	s.running.Go(func() {
		defer close(stopped)
		changes := s.store.Subscribe(tokenTopic(agentToken))
		defer changes.Release()
		for {
			_, changed := changes.Current()
			whole := s.mayHoldWhole(ctx, agentToken)
			if ctx.Err() != nil {
				return
			}
			_ = send(s.stream, update{Whole: &whole}) // the reader sees a broken stream too
			s.standing.Set(standingOf(whole))
			select {
			case <-changed:
			case <-ctx.Done():
				return
			}
		}
	})
	return func() {
		cancel()
		<-stopped
	}
}

// awaitStanding returns the node's standing once it has been judged, or when ctx ends.
func (s *session) awaitStanding(ctx context.Context) standing {
	for {
		current, changed := s.standing.Get()
		if current != unjudged {
			return current
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return unjudged
		}
	}
}

func (s *session) mayHoldWhole(ctx context.Context, agentToken string) bool {
	if s.rights == nil || s.node.ByToken {
		return true
	}
	rights, err := s.rights(ctx, agentToken)
	return err == nil && rights.Allows(acl.Node.Write(s.node.Name)) && rights.Allows(acl.Service.ReadAll())
}

func (s *session) begin(ctx context.Context, r request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.outlets[r.ID] != nil {
		return
	}
	if len(s.outlets) >= maxSubscriptions {
		s.report(r.ID, model.Refused("this node watches more than the fixed limit of %d services, nodes and tokens", maxSubscriptions))
		return
	}
	if err := r.Key.check(); err != nil {
		s.report(r.ID, err)
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	o := &outlet{id: r.ID, key: r.Key, cancel: cancel, index: r.Known}
	s.outlets[r.ID] = o
	s.running.Go(func() {
		defer s.end(r.ID)
		if err := s.publish(ctx, o, r); err != nil && !errors.Is(err, context.Canceled) {
			s.report(r.ID, model.Errorf(finalKind(err), "%w", err))
		}
	})
}

// finalKind returns a kind for err that tells the client that its subscription is over.
func finalKind(err error) model.ErrorKind {
	if model.IsPassing(err) {
		return model.KindInternal
	}
	return model.KindOf(err)
}

func (s *session) end(id uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if o := s.outlets[id]; o != nil {
		o.cancel()
		delete(s.outlets, id)
	}
}

func (s *session) report(id uint64, err error) {
	_ = send(s.stream, update{ID: id, Error: err.Error(), ErrorKind: model.KindOf(err)}) // the reader sees a broken stream too
}
