// Package bulk moves much data with few system calls. Its buffers are only
// borrowed, so an idle connection holds none.
package bulk

import "sync"

const (
	// Size is the most that is read from a connection at a time. With the headers
	// of every layer, that much still fits four TLS records.
	Size = 64<<10 - 256
	// Capacity is the length of a borrowed buffer: Size, with room for those headers and TLS's own.
	Capacity = 72 << 10
)

var buffers = sync.Pool{New: func() any { return new([Capacity]byte) }}

// Borrow lends a buffer of Capacity bytes.
func Borrow() []byte { return buffers.Get().(*[Capacity]byte)[:] }

// Return takes back a buffer from Borrow, or a slice from its start.
func Return(buffer []byte) { buffers.Put((*[Capacity]byte)(buffer[:Capacity])) }
