package socket

import (
	"bytes"
	"io"
	"sync"
)

// smallWrite is a size that no layer above a Batch cuts up.
const smallWrite = 2 << 10

var batchBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// A Batch lies under a layer that cuts one write into many, as TLS and
// WebSocket masking do, and joins the pieces again. It is safe for concurrent use.
type Batch struct {
	under io.Writer
	turn  sync.Mutex // held for a Through

	mu   sync.Mutex
	held *bytes.Buffer // nil outside Through, when writes go straight on
}

// NewBatch returns a Batch that writes to under.
func NewBatch(under io.Writer) *Batch { return &Batch{under: under} }

func (b *Batch) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.held != nil {
		return b.held.Write(p)
	}
	return b.under.Write(p)
}

// Through writes p to layer, and passes on what that writes to b in one piece.
func (b *Batch) Through(layer io.Writer, p []byte) (int, error) {
	b.turn.Lock()
	defer b.turn.Unlock()
	if len(p) <= smallWrite {
		return layer.Write(p)
	}
	pieces := batchBuffers.Get().(*bytes.Buffer)
	defer batchBuffers.Put(pieces)
	pieces.Reset()
	b.mu.Lock()
	b.held = pieces
	b.mu.Unlock()

	_, err := layer.Write(p)

	b.mu.Lock()
	defer b.mu.Unlock()
	if b.held = nil; err == nil {
		_, err = b.under.Write(pieces.Bytes())
	}
	if err != nil {
		return 0, err
	}
	return len(p), nil
}
