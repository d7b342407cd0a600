package tunnel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/legate-mesh/legate/internal/bulk"
	"github.com/legate-mesh/legate/internal/flow"
)

// A frame is a kind, a length of three bytes, and that many bytes of body.
type frame struct{ flow.Chunk }

type frameKind byte

// The kinds of frame. Their numbers are part of the protocol, and an end ignores those that it does not know.
const (
	kindData   frameKind = 1
	kindCredit frameKind = 2 // the reader has made this much room
	kindPing   frameKind = 3 // keeps an ingress from timing out, and shows life
	kindFinish frameKind = 4 // no more data will come
	// After one of the next two, its receiver hangs up. Were the sender to, an
	// unread ping could make TCP reset the carrier and lose the last frames.
	kindClose frameKind = 5 // as kindFinish, and nothing more will be read
	kindReset frameKind = 6 // the connection has failed; the body is the reason
)

const (
	headerSize = 4
	maxBody    = bulk.Size // what a splice reads at a time
	maxReason  = 1024
)

// ErrReset means that the program at one end broke off its connection.
var ErrReset = errors.New("the connection was reset")

var errLost = errors.New("the tunnel was lost: an agent, a link or the ingress went away")

// allocate returns a frame with room for a body.
func allocate(kind frameKind, size int) frame {
	f := frame{flow.Allocate(headerSize + size)}
	binary.BigEndian.PutUint32(f.Bytes, uint32(kind)<<24|uint32(size)) //nolint:gosec // at most maxBody
	return f
}

func newFrame(kind frameKind, body []byte) frame {
	f := allocate(kind, len(body))
	copy(f.body(), body)
	return f
}

func resetFrame(cause error) frame {
	if errors.Is(cause, ErrReset) {
		return newFrame(kindReset, nil)
	}
	reason := []byte(cause.Error())
	return newFrame(kindReset, reason[:min(len(reason), maxReason)])
}

func (f frame) kind() frameKind { return frameKind(f.Bytes[0]) }
func (f frame) body() []byte    { return f.Bytes[headerSize:] }

// reason returns the error that a reset frame stands for.
func (f frame) reason() error {
	if len(f.body()) == 0 {
		return ErrReset
	}
	return errors.New(string(f.body()[:min(len(f.body()), maxReason)]))
}

// frameReader holds no buffer while it waits.
type frameReader struct {
	from   io.Reader
	header [headerSize]byte
}

func (r *frameReader) next() (frame, error) {
	if _, err := io.ReadFull(r.from, r.header[:]); err != nil {
		return frame{}, errLost
	}
	size := int(binary.BigEndian.Uint32(r.header[:]) & (1<<24 - 1))
	if size > maxBody {
		return frame{}, fmt.Errorf("a tunnel's frame of %d bytes is past the limit of %d", size, maxBody)
	}
	f := allocate(frameKind(r.header[0]), size)
	if _, err := io.ReadFull(r.from, f.body()); err != nil {
		return frame{}, errLost
	}
	return f, nil
}

// frameWriter keeps the frames of several goroutines apart.
type frameWriter struct {
	mu    sync.Mutex
	to    io.Writer
	ended atomic.Bool // it was given a frame after which its receiver hangs up
}

// send writes f and releases it.
func (w *frameWriter) send(f frame) error {
	defer f.Release()
	if f.kind() == kindClose || f.kind() == kindReset {
		w.ended.Store(true)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, err := w.to.Write(f.Bytes); err != nil {
		return errLost
	}
	return nil
}

// A Meter hears of the data that passes toward the target and from it.
type Meter func(toTarget, fromTarget int)
