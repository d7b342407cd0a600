package replica

import (
	"bytes"
	"sync"

	"github.com/legate-mesh/legate/internal/state"
)

// extracts encodes each change of a topic once, for all the nodes that hold it.
type extracts struct {
	mu      sync.Mutex
	byTopic map[state.Topic]*extract
}

type extract struct {
	holders int // guarded by extracts.mu

	mu      sync.Mutex
	index   uint64
	encoded []byte
}

func (e *extracts) hold(topic state.Topic) (_ *extract, release func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	held := e.byTopic[topic]
	if held == nil {
		held = new(extract)
		e.byTopic[topic] = held
	}
	held.holders++
	return held, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		if held.holders--; held.holders == 0 {
			delete(e.byTopic, topic)
		}
	}
}

// of returns topic as it is in view, or newer.
func (e *extract) of(view *state.View, topic state.Topic) ([]byte, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if index := view.Index(topic); index > e.index {
		encoded, err := encode(view.Extract(topic))
		if err != nil {
			return nil, err
		}
		e.index, e.encoded = index, encoded
	}
	return e.encoded, nil
}

func encode(view *state.View) ([]byte, error) {
	var encoded bytes.Buffer
	err := view.Write(&encoded)
	return encoded.Bytes(), err
}
