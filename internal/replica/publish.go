package replica

import (
	"context"
	"sync"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/retry"
	"github.com/legate-mesh/legate/internal/state"
)

// outlet is the server's end of one subscription.
type outlet struct {
	id     uint64
	key    subscription
	cancel context.CancelFunc

	mu    sync.Mutex // held from taking a view until it is sent, so that views arrive in order
	index uint64     // of the topic as the client holds it; zero if it holds nothing yet
}

// publish pushes one subscription until ctx ends.
func (s *session) publish(ctx context.Context, o *outlet, r request) error {
	topic := o.key.Topic
	changes := s.store.Subscribe(topic)
	defer changes.Release()
	if err := s.awaitFresh(ctx, r); err != nil {
		return err
	}
	_, release := s.extracts.hold(topic)
	defer release()
	var rules *state.Subscription
	if o.key.isRedacted() {
		rules = s.store.Subscribe(tokenTopic(o.key.Token))
		defer rules.Release()
	}
	for {
		var rightsChanged <-chan struct{}
		if rules != nil {
			_, rightsChanged = rules.Current()
		} else if o.key.needsStanding(s.node.Name) {
			_, rightsChanged = s.standing.Get()
		}
		view, changed := changes.Current()
		var err error
		if isToken(topic) {
			err = s.pushToken(ctx, o, view)
		} else {
			err = s.push(ctx, o, false)
		}
		if err != nil {
			return err
		}
		select {
		case <-changed:
		case <-rightsChanged:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// awaitFresh returns once the store is fit to start a subscription. That is as
// new as the leader's; or with no leader, no older than what the client has. An
// unknown token is confirmed with the leader in any case.
func (s *session) awaitFresh(ctx context.Context, r request) error {
	var backoff retry.Backoff
	for told := false; ; told = true {
		err := s.catchUp(ctx)
		view := s.store.View()
		unconfirmed := isToken(r.Key.Topic) && view.TokenByDigest(r.Key.Topic.Name) == nil
		if err == nil || view.Applied() > 0 && view.Index(r.Key.Topic) >= r.Known && !unconfirmed {
			return nil
		}
		if !told && ctx.Err() == nil {
			s.report(r.ID, model.ErrNoLeader)
		}
		if !backoff.Wait(ctx) {
			return ctx.Err()
		}
	}
}

// pushToken sends a token as it is in view, but first all that has changed in
// the client's other topics. An answer's index counts its token's, so the client
// would else put a new index on old data, and its watchers would miss the change.
func (s *session) pushToken(ctx context.Context, o *outlet, view *state.View) error {
	if view.TokenByDigest(o.key.Topic.Name) != nil { // a deletion waits for nothing
		for _, other := range s.dataOutlets() {
			_ = s.push(ctx, other, true) // its own goroutine meets the same error
		}
	}
	// Not a shared extract, which may be newer than view.
	encoded, err := encode(view.Extract(o.key.Topic))
	if err != nil {
		return err
	}
	return send(s.stream, update{ID: o.id}, encoded)
}

// push sends the newest state of a topic, if the node may hold it. With
// onlyNews it does so only for a client that holds an older one.
func (s *session) push(ctx context.Context, o *outlet, onlyNews bool) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	view, topic := s.store.View(), o.key.Topic
	if onlyNews && (o.index == 0 || view.Index(topic) <= o.index) {
		return nil
	}
	if o.key.needsStanding(s.node.Name) && s.awaitStanding(ctx) != holdsWhole {
		return nil
	}
	encoded, err := s.extract(ctx, view, o.key)
	if err != nil {
		return err
	}
	o.index = view.Index(topic)
	return send(s.stream, update{ID: o.id}, encoded)
}

func (s *session) extract(ctx context.Context, view *state.View, key subscription) ([]byte, error) {
	if key.isRedacted() {
		return s.redact(ctx, view, key)
	}
	shared, release := s.extracts.hold(key.Topic)
	defer release()
	return shared.of(view, key.Topic)
}

func (s *session) redact(ctx context.Context, view *state.View, key subscription) (_ []byte, err error) {
	rights := acl.AllowAll()
	if s.rights != nil {
		if rights, err = s.rights(ctx, key.Token); err != nil {
			return nil, err
		}
	}
	visible, err := view.ExtractFor(key.Topic, rights)
	if err != nil {
		return nil, err
	}
	return encode(visible)
}
