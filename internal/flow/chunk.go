package flow

import "github.com/legate-mesh/legate/internal/bulk"

// A Chunk is the bytes of one frame. It has one holder at a time, who releases it.
type Chunk struct {
	Bytes []byte
	loan  []byte // nil if Bytes has an allocation of its own
}

// Allocate returns a chunk of at most bulk.Capacity bytes. Only one that would
// fill much of a pooled buffer takes one, so that a queue of chunks holds little waste.
func Allocate(size int) Chunk {
	if size <= bulk.Size/4 {
		return Chunk{Bytes: make([]byte, size)}
	}
	loan := bulk.Borrow()
	return Chunk{Bytes: loan[:size], loan: loan}
}

// Release ends the use of the chunk's bytes.
func (c Chunk) Release() {
	if c.loan != nil {
		bulk.Return(c.loan)
	}
}
