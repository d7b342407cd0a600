package state

import (
	"sync"
	"sync/atomic"
)

// Store holds the newest View and wakes the subscribers of what changes.
// Apply and Replace must be called from one goroutine at a time; the rest is
// safe for concurrent use.
type Store struct {
	view    atomic.Pointer[View]
	touched []Topic // room for the next Apply

	mu      sync.Mutex
	signals map[Topic]*signal
	// prefixLengths counts the subscribed KV prefixes of each length, so that a
	// changed key is looked up once a length, however many prefixes there are.
	prefixLengths map[int]int
}

// maxKeptTopics bounds the room that one Apply leaves to the next.
const maxKeptTopics = 4096

// signal is shared by a topic's subscribers, and guarded by Store.mu.
type signal struct {
	holders int
	changed chan struct{} // nil until somebody asks for it
}

func (s *signal) fire() {
	if s != nil && s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

// NewStore returns an empty store.
func NewStore() *Store {
	s := &Store{signals: make(map[Topic]*signal), prefixLengths: make(map[int]int)}
	s.view.Store(new(View))
	return s
}

// View returns the newest state.
func (s *Store) View() *View { return s.view.Load() }

// Apply runs the entries in order, publishes the result and wakes subscribers.
func (s *Store) Apply(entries []Entry) []Outcome {
	b := newBatch(s.View())
	b.touched = s.touched[:0]
	outcomes := make([]Outcome, len(entries))
	for i, e := range entries {
		outcomes[i] = b.run(e)
	}
	s.view.Store(b.view)
	if len(b.touched) <= maxKeptTopics {
		s.touched = b.touched
		defer clear(b.touched)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.signals[AnyTopic].fire()
	for _, topic := range b.touched {
		s.signals[topic].fire()
		if topic.Kind == kindFamily {
			s.fireFamilyLocked(Kind(topic.Name))
		}
		if topic.Kind != kindKey {
			continue
		}
		for length := range s.prefixLengths {
			if length <= len(topic.Name) {
				s.signals[PrefixTopic(topic.Name[:length])].fire()
			}
		}
	}
	return outcomes
}

func (s *Store) fireFamilyLocked(kind Kind) {
	for topic, signal := range s.signals {
		if topic.Kind == kind {
			signal.fire()
		}
	}
}

// Replace swaps the whole state, as for a snapshot, and wakes every subscriber.
func (s *Store) Replace(view *View) {
	s.view.Store(view)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, signal := range s.signals {
		signal.fire()
	}
}

// Subscription follows one topic. It costs no goroutine.
type Subscription struct {
	store  *Store
	topic  Topic
	signal *signal
}

// Subscribe starts following topic. The caller must Release the result, once.
func (s *Store) Subscribe(topic Topic) *Subscription {
	s.mu.Lock()
	defer s.mu.Unlock()
	sig := s.signals[topic]
	if sig == nil {
		sig = new(signal)
		s.signals[topic] = sig
		if topic.Kind == kindPrefix {
			s.prefixLengths[len(topic.Name)]++
		}
	}
	sig.holders++
	return &Subscription{store: s, topic: topic, signal: sig}
}

// Current returns the newest state, and a channel that is closed when the
// topic changes after it.
func (sub *Subscription) Current() (*View, <-chan struct{}) {
	sub.store.mu.Lock()
	defer sub.store.mu.Unlock()
	if sub.signal.changed == nil {
		sub.signal.changed = make(chan struct{})
	}
	return sub.store.View(), sub.signal.changed
}

// Release ends the subscription.
func (sub *Subscription) Release() {
	s := sub.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if sub.signal.holders--; sub.signal.holders > 0 {
		return
	}
	delete(s.signals, sub.topic)
	if length := len(sub.topic.Name); sub.topic.Kind == kindPrefix {
		if s.prefixLengths[length]--; s.prefixLengths[length] == 0 {
			delete(s.prefixLengths, length)
		}
	}
}

// Subscriptions returns the number of topics that somebody follows.
func (s *Store) Subscriptions() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.signals)
}
