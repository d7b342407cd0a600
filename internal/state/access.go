package state

import (
	"context"
	"time"

	"github.com/legate-mesh/legate/internal/model"
)

// Log changes the cluster's state. It works only on the leader.
type Log interface {
	// Apply returns once cmd is durable on a quorum and applied here. Its error
	// is the Outcome's, or a passing one.
	Apply(ctx context.Context, cmd Command) (Outcome, error)
}

// Source is where an agent reads the cluster's state: a server's Store, or a
// client's replica, which serves only Replicable topics. Its views may answer
// for nothing but the topic that was asked for.
type Source interface {
	// ViewOf returns the newest state of a topic.
	ViewOf(ctx context.Context, want Want) (*View, error)
	// Follow subscribes to a topic. The caller must Release the result, once.
	Follow(ctx context.Context, want Want) (Feed, error)
}

// Want is a request to a Source. A Store needs only its Topic.
type Want struct {
	Topic Topic
	// Token is the secret of the token that the read is for. A client that may
	// not hold the topic whole gets the part that this token may see.
	Token string
	// Linger is how long a client keeps the topic after this use. Zero means
	// model.SubscriptionGrace.
	Linger time.Duration
}

// Feed follows one topic.
type Feed interface {
	// Current returns the newest state, and a channel that is closed when the
	// topic changes after it.
	Current() (*View, <-chan struct{})
	Release()
}

// ViewOf implements Source.
func (s *Store) ViewOf(context.Context, Want) (*View, error) {
	view := s.View()
	if view.applied == 0 {
		// An empty answer would say that things do not exist.
		return nil, model.ErrNoLeader
	}
	return view, nil
}

// Follow implements Source.
func (s *Store) Follow(ctx context.Context, want Want) (Feed, error) {
	if _, err := s.ViewOf(ctx, want); err != nil {
		return nil, err
	}
	return s.Subscribe(want.Topic), nil
}

// Marshal encodes a message between agents as commands are encoded.
func Marshal[T any](message T) ([]byte, error) { return encoding.Marshal(message) }

// Unmarshal decodes what Marshal wrote.
func Unmarshal[T any](data []byte) (message T, err error) {
	err = decoding.Unmarshal(data, &message)
	return message, err
}
