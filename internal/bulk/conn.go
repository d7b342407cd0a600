package bulk

import (
	"cmp"
	"io"
	"net"
	"sync"
)

const (
	// smallWrite is a size that no layer above a Conn cuts up.
	smallWrite = 2 << 10
	// maxBatch leaves room in a buffer for what the layers add.
	maxBatch = Capacity - 4<<10
)

// A Conn lies under a layer that reads and writes in small pieces, as TLS and
// WebSocket masking do, and joins the pieces. It takes one Read at a time.
type Conn struct {
	net.Conn

	ahead ahead

	turn sync.Mutex // held for a Through

	mu       sync.Mutex
	held     []byte
	expected int // writes are held until they come to this
}

// Through writes p to layer, and passes on in few pieces what that writes to c.
// The layer must write no less than it is given. So its own last write sends
// the batch, and it sees a deadline, a failure or a Close as it would without one.
func (c *Conn) Through(layer io.Writer, p []byte) (written int, err error) {
	c.turn.Lock()
	defer c.turn.Unlock()
	if len(p) <= smallWrite {
		return layer.Write(p)
	}
	for written < len(p) && err == nil {
		batch := p[written:min(len(p), written+maxBatch)]
		c.mu.Lock()
		c.held, c.expected = Borrow()[:0], len(batch)
		c.mu.Unlock()

		var n int
		n, err = layer.Write(batch)

		c.mu.Lock()
		written, err = written+n, cmp.Or(err, c.flushLocked())
		c.mu.Unlock()
	}
	return written, err
}

func (c *Conn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held == nil || len(c.held)+len(p) > Capacity || len(c.held) == 0 && len(p) >= c.expected {
		if err := c.flushLocked(); err != nil {
			return 0, err
		}
		return c.Conn.Write(p)
	}
	if c.held = append(c.held, p...); len(c.held) >= c.expected {
		if err := c.flushLocked(); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

func (c *Conn) flushLocked() (err error) {
	if len(c.held) > 0 {
		_, err = c.Conn.Write(c.held)
	}
	if c.held != nil {
		Return(c.held)
		c.held = nil
	}
	return err
}
