package consensus

import (
	"sync"

	"github.com/legate-mesh/legate/internal/state"
)

// handoff passes a leader's commands to its own machine as they were decoded for
// their check. Raft gives the machine the very bytes that it was given, so their address is the key.
type handoff struct {
	mu      sync.Mutex
	decoded map[*byte][]state.Entry
}

func (h *handoff) put(data []byte, decoded []state.Entry) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.decoded == nil {
		h.decoded = make(map[*byte][]state.Entry)
	}
	h.decoded[&data[0]] = decoded
}

// take returns what was put for data, once, or nil.
func (h *handoff) take(data []byte) []state.Entry {
	if len(data) == 0 {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	decoded := h.decoded[&data[0]]
	delete(h.decoded, &data[0])
	return decoded
}
