package tunnel

import (
	"context"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// window is the most that an end holds for its reader.
	window = 512 << 10
	// frameCost is charged besides a frame's data, so that the window also bounds a queue of tiny ones.
	frameCost = 64

	// How long an end that has said its last waits for the other to hang up.
	closeLinger = time.Minute // a window may be on its way over a slow link
	resetLinger = time.Second
)

// Conn is one end of a tunnel. It behaves as a TCP connection does, with
// deadlines, half-close and resets, whatever the carriers under it can do.
type Conn struct {
	carrier net.Conn
	out     frameWriter
	meter   Meter // at the target's end

	failed context.Context // ends with the reason, if the tunnel does not end cleanly
	fail   context.CancelCauseFunc
	done   chan struct{}
	due    chan struct{} // wakes the sender of control frames
	silent atomic.Int32  // ticks since a frame came

	writing sync.Mutex // held for a Write, so that CloseWrite comes after its data

	mu                sync.Mutex
	changed           sync.Cond
	inbox             []frame
	offset            int   // how much of inbox[0] has been read
	held              int   // cost of what has come and has not been credited
	owed              int   // the part of held that has been read
	credit            int   // cost that may still be sent
	readErr, writeErr error // readErr comes after the inbox
	ping              bool  // one is due
	last              frame // set by Close or Abort
	linger            *time.Timer
	readBy, writeBy   deadline
}

// Caller returns the end of the program that asked for the tunnel. It takes over carrier.
func Caller(carrier net.Conn) *Conn { return start(carrier, callerPatience, func(int, int) {}) }

// Target returns the end at the target's agent. It takes over carrier.
func Target(carrier net.Conn, meter Meter) *Conn { return start(carrier, targetPatience, meter) }

func start(carrier net.Conn, patience time.Duration, meter Meter) *Conn {
	c := &Conn{carrier: carrier, meter: meter, credit: window, done: make(chan struct{}), due: make(chan struct{}, 1)}
	c.out.to, c.changed.L = carrier, &c.mu
	c.failed, c.fail = context.WithCancelCause(context.Background())
	go c.run(patience) // it ends with the carrier, which Close and silence both lead to
	return c
}

// Done is closed when the tunnel has ended. What it had delivered can still be read.
func (c *Conn) Done() <-chan struct{} { return c.done }

// Err returns why the tunnel failed, or nil if it has not.
func (c *Conn) Err() error { return context.Cause(c.failed) }

func (c *Conn) Read(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.inbox) == 0 || c.readBy.passed() {
		switch {
		case c.readBy.passed():
			return 0, os.ErrDeadlineExceeded
		case c.readErr != nil:
			return 0, c.readErr
		}
		c.changed.Wait()
	}
	n := 0
	for n < len(p) && len(c.inbox) > 0 {
		first := c.inbox[0]
		copied := copy(p[n:], first.body()[c.offset:])
		if n, c.offset = n+copied, c.offset+copied; c.offset == len(first.body()) {
			c.owed += c.offset + frameCost
			c.inbox[0] = frame{}
			c.inbox, c.offset = c.inbox[1:], 0
			first.release()
		}
	}
	if c.owed >= creditStep {
		c.wakeSender()
	}
	return n, nil
}

func (c *Conn) Write(p []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	written := 0
	for written < len(p) {
		size := min(len(p)-written, maxBody)
		if err := c.reserve(size + frameCost); err != nil {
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

// reserve waits until the other end has room.
func (c *Conn) reserve(cost int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		switch {
		case c.writeErr != nil:
			return c.writeErr
		case c.writeBy.passed():
			return os.ErrDeadlineExceeded
		case c.credit >= cost:
			c.credit -= cost
			return nil
		}
		c.changed.Wait()
	}
}

// CloseWrite tells the other end that nothing more will come. Reading goes on.
func (c *Conn) CloseWrite() error {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.mu.Lock()
	err := c.writeErr
	if err == nil {
		c.writeErr = io.ErrClosedPipe
	}
	c.mu.Unlock()
	if err != nil {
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
	c.inbox, c.readErr, c.writeErr = nil, net.ErrClosed, net.ErrClosed
	c.changed.Broadcast()
	c.readBy.clear()
	c.writeBy.clear()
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
func (c *Conn) SetDeadline(t time.Time) error {
	c.readBy.set(t, &c.changed)
	return c.SetWriteDeadline(t)
}

// SetReadDeadline limits a Read's wait for data.
func (c *Conn) SetReadDeadline(t time.Time) error {
	c.readBy.set(t, &c.changed)
	return nil
}

// SetWriteDeadline limits a Write's wait for the other end to read.
func (c *Conn) SetWriteDeadline(t time.Time) error {
	c.writeBy.set(t, &c.changed)
	return nil
}

// deadline wakes the waiters on a condition at a time. The condition's lock guards it.
type deadline struct {
	at    time.Time
	timer *time.Timer
}

func (d *deadline) passed() bool { return !d.at.IsZero() && !time.Now().Before(d.at) }

func (d *deadline) clear() {
	if d.timer != nil {
		d.timer.Stop()
	}
	*d = deadline{}
}

func (d *deadline) set(at time.Time, changed *sync.Cond) {
	changed.L.Lock()
	defer changed.L.Unlock()
	if d.clear(); at.IsZero() {
		return
	}
	d.at, d.timer = at, time.AfterFunc(time.Until(at), func() {
		changed.L.Lock()
		defer changed.L.Unlock()
		changed.Broadcast()
	})
}
