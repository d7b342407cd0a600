// Package statetest runs a state.Store without Raft, for other packages' tests.
package statetest

import (
	"context"
	"sync"
	"time"

	"github.com/legate-mesh/legate/internal/state"
)

// Log is a state.Log that applies each command to its Store at once.
type Log struct {
	Store *state.Store

	mu sync.Mutex
}

// NewLog returns a Log with an empty store.
func NewLog() *Log { return &Log{Store: state.NewStore()} }

// Apply implements state.Log.
func (l *Log) Apply(_ context.Context, cmd state.Command) (state.Outcome, error) {
	encoded, err := state.Encode(cmd, time.Now())
	if err != nil {
		return state.Outcome{}, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	// Index 1 is what an empty topic reports, and Raft spends it on its own first entry.
	outcome := l.Store.Apply([]state.Entry{{Index: max(l.Store.View().Applied(), 1) + 1, Data: encoded.Data}})[0]
	return outcome, outcome.Err
}

// Must applies commands, and panics if one fails.
func (l *Log) Must(commands ...state.Command) {
	for _, cmd := range commands {
		if _, err := l.Apply(context.Background(), cmd); err != nil {
			panic(err)
		}
	}
}
