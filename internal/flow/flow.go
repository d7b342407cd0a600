// Package flow is the flow control of a stream that shares its carrier. A sender
// waits for credit, so a receiver can take in whatever arrives, and a stalled
// reader holds up nothing else. Links and tunnels each put their own frames around it.
package flow

import (
	"cmp"
	"errors"
	"net"
	"os"
	"sync"
	"time"
)

// chunkCost is charged besides a chunk's bytes, so that a window also bounds a queue of tiny ones.
const chunkCost = 64

// ErrOverrun means that the other end has broken the protocol.
var ErrOverrun = errors.New("the other end sent more than it was granted")

// An End is one end of a stream: what has arrived for its reader, and what its
// writer may still send. It is safe for concurrent use.
type End struct {
	window int
	refill func()

	mu                sync.Mutex
	readers, writers  waiters
	inbox             []Chunk
	offset            int   // how much of inbox[0] has been read
	held              int   // cost of what has come and has not been credited
	owed              int   // the part of held that has been read
	credit            int   // cost that may still be sent
	readErr, writeErr error // readErr comes after the inbox
}

// New returns an End that holds at most window bytes for its reader, as the
// other end must too. A Read calls refill, which must not block, when TakeOwed has credit to give.
func New(window int, refill func()) *End {
	e := &End{window: window, refill: refill, credit: window}
	e.readers.L, e.writers.L = &e.mu, &e.mu
	return e
}

// Deliver takes over a chunk that has arrived. It never waits for the reader.
func (e *End) Deliver(chunk Chunk) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.readErr != nil || len(chunk.Bytes) == 0 {
		chunk.Release()
		return nil
	}
	if e.held += len(chunk.Bytes) + chunkCost; e.held > e.window {
		return ErrOverrun
	}
	e.inbox = append(e.inbox, chunk)
	e.readers.Broadcast()
	return nil
}

func (e *End) Read(p []byte) (int, error) {
	n, due, err := e.read(p)
	if due {
		e.refill()
	}
	return n, err
}

func (e *End) read(p []byte) (n int, creditDue bool, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for len(e.inbox) == 0 || e.readers.overdue() {
		switch {
		case e.readers.overdue():
			return 0, false, os.ErrDeadlineExceeded
		case e.readErr != nil:
			return 0, false, e.readErr
		}
		e.readers.Wait()
	}
	for n < len(p) && len(e.inbox) > 0 {
		first := e.inbox[0]
		copied := copy(p[n:], first.Bytes[e.offset:])
		if n, e.offset = n+copied, e.offset+copied; e.offset == len(first.Bytes) {
			e.owed += e.offset + chunkCost
			e.inbox[0] = Chunk{}
			e.inbox, e.offset = e.inbox[1:], 0
			first.Release()
		}
	}
	return n, e.creditDueLocked(), nil
}

// Credit goes back a quarter of the window at a time.
func (e *End) creditDueLocked() bool { return e.owed >= e.window/4 }

// TakeOwed returns the credit that the other end must be told of, or 0 if too little is owed yet.
func (e *End) TakeOwed() uint32 {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.creditDueLocked() {
		return 0
	}
	owed := e.owed
	e.held, e.owed = e.held-owed, 0
	return uint32(owed) //nolint:gosec // at most the window
}

// Grant adds credit that the other end has sent.
func (e *End) Grant(credit uint32) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.credit += int(credit)
	e.writers.Broadcast()
}

// Reserve waits until the other end has room for a chunk, of at most half the window.
func (e *End) Reserve(size int) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	for {
		switch {
		case e.writeErr != nil:
			return e.writeErr
		case e.writers.overdue():
			return os.ErrDeadlineExceeded
		case e.credit >= size+chunkCost:
			e.credit -= size + chunkCost
			return nil
		}
		e.writers.Wait()
	}
}

// EndReads makes Read return err once it has returned what has arrived. The first reason stays.
func (e *End) EndReads(err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.readErr = cmp.Or(e.readErr, err)
	e.readers.Broadcast()
}

// EndWrites makes Reserve return err. If writes had ended, it returns why, and that stays.
func (e *End) EndWrites(err error) (earlier error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	earlier, e.writeErr = e.writeErr, cmp.Or(e.writeErr, err)
	e.writers.Broadcast()
	return earlier
}

// Shut drops what has arrived, and makes every call fail with net.ErrClosed.
func (e *End) Shut() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.inbox, e.readErr, e.writeErr = nil, net.ErrClosed, net.ErrClosed
	for _, w := range []*waiters{&e.readers, &e.writers} {
		w.setDeadline(time.Time{})
		w.Broadcast()
	}
}

// SetDeadline sets both deadlines.
func (e *End) SetDeadline(t time.Time) error {
	return cmp.Or(e.SetReadDeadline(t), e.SetWriteDeadline(t))
}

// SetReadDeadline limits a Read's wait for data.
func (e *End) SetReadDeadline(t time.Time) error { return e.setDeadline(&e.readers, t) }

// SetWriteDeadline limits a writer's wait for the other end to read.
func (e *End) SetWriteDeadline(t time.Time) error { return e.setDeadline(&e.writers, t) }

func (e *End) setDeadline(w *waiters, t time.Time) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if errors.Is(e.readErr, net.ErrClosed) {
		return net.ErrClosed
	}
	w.setDeadline(t)
	return nil
}
