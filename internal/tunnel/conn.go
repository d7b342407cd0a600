package tunnel

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/legate-mesh/legate/internal/flow"
)

const (
	// window is the most that an end holds for its reader.
	window = 512 << 10

	// How long an end that has said its last waits for the other to hang up.
	closeLinger = time.Minute // a window may be on its way over a slow link
	resetLinger = time.Second
)

// Conn is one end of a tunnel. It behaves as a TCP connection does, with
// deadlines, half-close and resets, whatever the carriers under it can do.
type Conn struct {
	carrier net.Conn
	out     frameWriter
	flow    *flow.End
	meter   Meter // at the target's end

	failed context.Context // ends with the reason, if the tunnel does not end cleanly
	fail   context.CancelCauseFunc
	done   chan struct{}
	due    chan struct{} // wakes the sender of control frames
	silent atomic.Int32  // ticks since a frame came

	writing sync.Mutex // held for a Write, so that CloseWrite comes after its data

	mu     sync.Mutex
	ping   bool  // one is due
	last   frame // set by Close or Abort
	linger *time.Timer
}

// Caller returns the end of the program that asked for the tunnel. It takes over carrier.
func Caller(carrier net.Conn) *Conn { return start(carrier, callerPatience, func(int, int) {}) }

// Target returns the end at the target's agent. It takes over carrier.
func Target(carrier net.Conn, meter Meter) *Conn { return start(carrier, targetPatience, meter) }

func start(carrier net.Conn, patience time.Duration, meter Meter) *Conn {
	c := &Conn{carrier: carrier, meter: meter, done: make(chan struct{}), due: make(chan struct{}, 1)}
	c.out.to, c.flow = carrier, flow.New(window, c.wakeSender)
	c.failed, c.fail = context.WithCancelCause(context.Background())
	go c.run(patience) // it ends with the carrier, which Close and silence both lead to
	return c
}

// Done is closed when the tunnel has ended. What it had delivered can still be read.
func (c *Conn) Done() <-chan struct{} { return c.done }

// Err returns why the tunnel failed, or nil if it has not.
func (c *Conn) Err() error { return context.Cause(c.failed) }

func (c *Conn) Read(p []byte) (int, error) { return c.flow.Read(p) }

func (c *Conn) Write(p []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	written := 0
	for written < len(p) {
		size := min(len(p)-written, maxBody)
		if err := c.flow.Reserve(size); err != nil {
			return written, err
		}
		if err := c.out.send(newFrame(kindData, p[written:written+size])); err != nil {
			return written, err
		}
		written += size
		c.meter(0, size)
	}
	return written, nil
}

// CloseWrite tells the other end that nothing more will come. Reading goes on.
func (c *Conn) CloseWrite() error {
	c.writing.Lock()
	defer c.writing.Unlock()
	if err := c.flow.EndWrites(io.ErrClosedPipe); err != nil {
		return err
	}
	return c.out.send(newFrame(kindFinish, nil))
}

// Close ends the tunnel once what was written has arrived. It does not wait for that: see Done.
func (c *Conn) Close() error {
	c.end(newFrame(kindClose, nil), closeLinger)
	return nil
}

// Reset ends the tunnel so that the other end sees an error, not the end of the data.
func (c *Conn) Reset() { c.Abort(ErrReset) }

// Abort is Reset with a reason for the other end.
func (c *Conn) Abort(reason error) {
	c.fail(reason)
	c.end(resetFrame(reason), resetLinger)
}

func (c *Conn) end(last frame, linger time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.flow.Shut()
	select {
	case <-c.done:
		return
	default:
	}
	if c.linger == nil {
		c.last, c.linger = last, time.AfterFunc(linger, func() { _ = c.carrier.Close() })
		c.wakeSender()
	} else if linger == resetLinger {
		c.linger.Reset(linger)
	}
}

// LocalAddr returns this end of the carrier.
func (c *Conn) LocalAddr() net.Addr { return c.carrier.LocalAddr() }

// RemoteAddr returns the other end of the carrier, which is the next hop.
func (c *Conn) RemoteAddr() net.Addr { return c.carrier.RemoteAddr() }

// SetDeadline sets both deadlines.
func (c *Conn) SetDeadline(t time.Time) error { return c.flow.SetDeadline(t) }

// SetReadDeadline limits a Read's wait for data.
func (c *Conn) SetReadDeadline(t time.Time) error { return c.flow.SetReadDeadline(t) }

// SetWriteDeadline limits a Write's wait for the other end to read.
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.flow.SetWriteDeadline(t) }
