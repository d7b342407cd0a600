package replica

import (
	"context"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/retry"
	"github.com/legate-mesh/legate/internal/state"
)

// publish pushes one subscription until ctx ends.
func (s *session) publish(ctx context.Context, r request) error {
	topic := r.Key.Topic
	switch {
	case !state.Replicable(topic):
		return model.Refused("this server does not replicate %.64q: upgrade the servers first", topic.Kind)
	case isToken(topic) && topic != tokenTopic(r.Key.Token):
		return model.Denied("Permission denied: a node gets a token's rules only by that token's secret")
	}
	changes := s.store.Subscribe(topic)
	defer changes.Release()
	if err := s.awaitFresh(ctx, r); err != nil {
		return err
	}
	if r.Key.ForToken && !isToken(topic) {
		return s.publishForToken(ctx, r, changes)
	}

	shared, release := s.extracts.hold(topic)
	defer release()
	for {
		view, changed := changes.Current()
		allowed, judged := true, (<-chan struct{})(nil)
		if !isToken(topic) && !isOpen(topic, s.node.Name) {
			allowed, judged = s.whole.Get()
		}
		if allowed {
			encoded, err := shared.of(view, topic)
			if err != nil {
				return err
			}
			if err := send(s.stream, update{ID: r.ID}, encoded); err != nil {
				return err
			}
		}
		select {
		case <-changed:
		case <-judged:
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

// publishForToken pushes what one token may see of a topic, for as long as that token lasts.
func (s *session) publishForToken(ctx context.Context, r request, changes *state.Subscription) error {
	rules := s.store.Subscribe(tokenTopic(r.Key.Token))
	defer rules.Release()
	for {
		_, rulesChanged := rules.Current()
		view, changed := changes.Current()
		encoded, err := s.redact(ctx, view, r.Key)
		if err != nil {
			return err
		}
		if err := send(s.stream, update{ID: r.ID}, encoded); err != nil {
			return err
		}
		select {
		case <-changed:
		case <-rulesChanged:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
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
