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

	mu    sync.Mutex // held until a view is sent, so that views arrive in order
	index uint64     // of the topic as the client holds it; zero until it is due a first view
	sent  uint64     // the last index that was sent on this stream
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
		if !isUnknownToken(view, topic) { // a deletion waits for nothing
			view = s.settle(ctx, o)
		}
		if err := s.push(ctx, o, view); err != nil {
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
		unconfirmed := isUnknownToken(view, r.Key.Topic)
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

// push sends a topic as it is in view, if the node may hold it and has nothing newer.
func (s *session) push(ctx context.Context, o *outlet, view *state.View) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	index := o.key.indexIn(view)
	if index < o.sent || index == o.sent && isToken(o.key.Topic) {
		return nil
	}
	if o.key.needsStanding(s.node.Name) && s.awaitStanding(ctx) != holdsWhole {
		return nil
	}
	encoded, err := s.extract(ctx, view, o.key)
	if err != nil {
		return err
	}
	o.index, o.sent = index, index
	return send(s.stream, update{ID: o.id}, encoded)
}

func (s *session) extract(ctx context.Context, view *state.View, key subscription) ([]byte, error) {
	if key.isRedacted() {
		return s.redact(ctx, view, key)
	}
	if isToken(key.Topic) {
		return encode(view.Extract(key.Topic))
	}
	shared, release := s.extracts.hold(key.Topic)
	defer release()
	encoded, err := shared.of(view, key.Topic)
	if s.store.View().Index(state.TokensTopic) != view.Index(state.TokensTopic) {
		return encode(view.Extract(key.Topic)) // the shared one may be newer than a token that is yet to be sent
	}
	return encoded, err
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
