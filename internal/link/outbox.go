package link

import (
	"context"
	"encoding/binary"
	"sync"
	"sync/atomic"
	"time"

	"github.com/legate-mesh/legate/internal/bulk"
)

// After the handshake a link carries packets: a type, a length of three bytes,
// a stream's number of four, and the body.
type packetType byte

// The types of packet. Their numbers are part of the protocol, and an end ignores those that it does not know.
const (
	packetPing   packetType = 0 // shows life, and gets no answer
	packetOpen   packetType = 1 // the body is the stream's Kind
	packetData   packetType = 2
	packetCredit packetType = 3 // the reader has made this much room
	packetFinish packetType = 4 // no more data will come
	packetClose  packetType = 5 // as packetFinish, and nothing more will be read
)

const (
	packetHeader = 8
	// maxBody is the most that a stream sends before others get their turn. It has room for a tunnel's largest frame.
	maxBody = 64<<10 - packetHeader
	// smallBody is the most that goes ahead of the bulk data that is waiting.
	smallBody = 8 << 10
)

func appendPacket(to []byte, kind packetType, stream uint32, body []byte) []byte {
	to = binary.BigEndian.AppendUint32(to, uint32(kind)<<24|uint32(len(body))) //nolint:gosec // at most maxBody
	return append(binary.BigEndian.AppendUint32(to, stream), body...)
}

// outbox is the sending half of a link. It has no goroutine: whoever has the
// turn also sends the small packets that others have queued meanwhile.
//
// The queue holds at most one small write of each stream, whose writer waits,
// and the control packets of one writeTimeout.
type outbox struct {
	conn *Conn

	turn  sync.Mutex
	began atomic.Pointer[time.Time] // of the write that is under way

	mu       sync.Mutex
	queue    []byte
	promised bool // somebody is on the way to send the queue
	failed   bool
}

// post queues a packet. If it returns true, the caller must have flush called.
func (o *outbox) post(kind packetType, stream uint32, body []byte) (mustFlush bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.failed {
		return false
	}
	o.queue = appendPacket(o.queue, kind, stream, body)
	mustFlush, o.promised = !o.promised, true
	return mustFlush
}

// flush returns once all that was queued has been sent.
func (o *outbox) flush() error { return o.sendWith(0, nil) }

// sendData returns once body has been sent.
func (o *outbox) sendData(stream uint32, body []byte) error {
	if len(body) > smallBody {
		return o.sendWith(stream, body)
	}
	o.post(packetData, stream, body)
	return o.flush()
}

func (o *outbox) sendWith(stream uint32, body []byte) error {
	o.turn.Lock()
	defer o.turn.Unlock()
	o.mu.Lock()
	packets, failed := o.queue, o.failed
	o.queue, o.promised = nil, false
	o.mu.Unlock()
	if failed {
		return ErrClosed
	}
	if body != nil {
		buffer := bulk.Borrow()
		defer bulk.Return(buffer)
		packets = appendPacket(append(buffer[:0], packets...), packetData, stream, body)
	}
	if len(packets) == 0 {
		return nil
	}
	o.began.Store(new(time.Now()))
	defer o.began.Store(nil)
	if _, err := o.conn.Write(packets); err != nil {
		o.fail()
		return bare(context.Background(), err)
	}
	return nil
}

// fail makes sure that nothing more is sent. A lost link must not look like the clean end of a stream.
func (o *outbox) fail() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.queue, o.failed = nil, true
}

// busyFor returns how long the write that is under way has taken, and whether there is one.
func (o *outbox) busyFor() (time.Duration, bool) {
	if began := o.began.Load(); began != nil {
		return time.Since(*began), true
	}
	return 0, false
}
