package replica

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/legate-mesh/legate/internal/state"
)

// settle returns the newest view, having sent each token that has changed in it,
// and before each all older changes. An answer's index is the higher of its data's
// and its token's, so a change that arrived after a newer one would wake no watcher.
func (s *session) settle(ctx context.Context, o *outlet) *state.View {
	select {
	case <-s.introduced:
	case <-ctx.Done():
	}
	s.ordering.Lock()
	defer s.ordering.Unlock()
	o.mu.Lock()
	o.index = max(o.index, 1)
	o.mu.Unlock()
	view := s.store.View()
	if rules := view.Index(state.TokensTopic); rules != s.rulesSent || isToken(o.key.Topic) {
		for _, other := range s.behind(view) {
			_ = s.push(s.lifetime, other, view) // its own goroutine meets the same error
		}
		s.rulesSent = rules
	}
	return view
}

// behind returns the outlets that view has news for, oldest first, as far as the last token.
func (s *session) behind(view *state.View) []*outlet {
	s.mu.Lock()
	outlets := slices.Collect(maps.Values(s.outlets))
	s.mu.Unlock()
	outlets = slices.DeleteFunc(outlets, func(o *outlet) bool {
		o.mu.Lock()
		defer o.mu.Unlock()
		return o.index == 0 || o.key.indexIn(view) <= o.index
	})
	turn := func(o *outlet) uint64 {
		if isToken(o.key.Topic) {
			return 2*o.key.indexIn(view) + 1 // after the data of the same index
		}
		return 2 * o.key.indexIn(view)
	}
	slices.SortFunc(outlets, func(a, b *outlet) int { return cmp.Compare(turn(a), turn(b)) })
	for len(outlets) > 0 && !isToken(outlets[len(outlets)-1].key.Topic) {
		outlets = outlets[:len(outlets)-1]
	}
	return outlets
}

// indexIn returns the index at which what s is sent last changed.
func (s subscription) indexIn(view *state.View) uint64 {
	if s.isRedacted() {
		return max(view.Index(s.Topic), view.Index(tokenTopic(s.Token)))
	}
	return view.Index(s.Topic)
}

func isUnknownToken(view *state.View, topic state.Topic) bool {
	return isToken(topic) && view.TokenByDigest(topic.Name) == nil
}
