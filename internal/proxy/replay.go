package proxy

import (
	"errors"
	"io"
	"sync"
)

// How much of a request's body is kept for another try. Past that, it gets none.
const (
	replayForRetries = 1 << 20
	// A connection that the far side was just closing costs a try, too.
	replayByDefault = 32 << 10
)

var (
	errBodyGone   = errors.New("the request's body is too long to send again")
	errSuperseded = errors.New("a later try has the request's body")
)

// A replay lets one try after another read a body from its start. It keeps the
// body as it streams through, so a gRPC stream need not end before it is sent.
type replay struct {
	source io.Reader
	limit  int

	// reading is held across a Read of source, in which an earlier try may still be waiting.
	reading sync.Mutex

	mu      sync.Mutex
	kept    []byte
	err     error // what source gave after kept
	lost    bool  // kept is no longer all that was read
	current *replayReader
}

// again returns the body from its start, and takes it from earlier tries.
func (r *replay) again() (io.ReadCloser, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lost {
		return nil, errBodyGone
	}
	r.current = &replayReader{replay: r}
	return r.current, nil
}

type replayReader struct {
	*replay
	offset int // in kept
}

func (r *replayReader) Read(data []byte) (int, error) {
	if n, err := r.readKept(data); n > 0 || err != nil {
		return n, err
	}
	r.reading.Lock()
	defer r.reading.Unlock()
	if n, err := r.readKept(data); n > 0 || err != nil {
		return n, err
	}
	n, err := r.source.Read(data)

	r.mu.Lock()
	defer r.mu.Unlock()
	r.err = err
	switch {
	case r.current != r:
		r.kept = append(r.kept, data[:n]...) // for the try that took over
		return 0, errSuperseded
	case r.lost || len(r.kept)+n > r.limit:
		r.kept, r.lost, r.offset = nil, true, 0
	default:
		r.kept = append(r.kept, data[:n]...)
		r.offset += n
	}
	return n, err
}

func (r *replayReader) readKept(data []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current != r {
		return 0, errSuperseded
	}
	if n := copy(data, r.kept[r.offset:]); n > 0 {
		r.offset += n
		return n, nil
	}
	return 0, r.err
}

// Close leaves the source open for the next try.
func (*replayReader) Close() error { return nil }
