package connect

import (
	"container/list"
	"net"
	"sync"
)

// maxHandshakes bounds the connections that a listener holds and has not handed over.
const maxHandshakes = 4096

// handshakes is those connections, oldest first. Past the bound the oldest is
// dropped, so that silent peers cannot keep a real caller out.
type handshakes struct {
	mu    sync.Mutex
	conns list.List // of net.Conn
}

func (h *handshakes) add(conn net.Conn) *list.Element {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.conns.Len() >= maxHandshakes {
		_ = h.conns.Remove(h.conns.Front()).(net.Conn).Close()
	}
	return h.conns.PushBack(conn)
}

func (h *handshakes) remove(entry *list.Element) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.conns.Remove(entry)
}
