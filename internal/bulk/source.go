package bulk

import (
	"errors"
	"io"
)

const (
	// A reader that is no socket is waited on with a small buffer of its own.
	idleSize = 2 << 10
	// After a read of this much, more is likely to be waiting.
	flowingSize = 8 << 10
)

// A source reads into borrowed buffers, and holds none while its reader is idle.
type source func() (loan []byte, err error)

// sourceOf returns the source of r. What that returns is nil, or has data and must be returned.
func sourceOf(r io.Reader) source {
	if socket := socketSource(r); socket != nil {
		return socket
	}
	idle, flowing := make([]byte, idleSize), false
	return func() (loan []byte, err error) {
		var n int
		if flowing {
			loan = Borrow()
			n, err = r.Read(loan[:Size])
			flowing = n >= flowingSize
		} else {
			n, err = r.Read(idle)
			flowing, loan = n == idleSize, Borrow()
			copy(loan, idle[:n])
		}
		return filled(loan, n), err
	}
}

func filled(loan []byte, n int) []byte {
	if n <= 0 {
		Return(loan)
		return nil
	}
	return loan[:n]
}

// Copy is io.Copy, but holds a buffer only while there is data in it.
func Copy(to io.Writer, from io.Reader) (written int64, err error) { return sourceOf(from).drainTo(to) }

func (next source) drainTo(to io.Writer) (written int64, err error) {
	for err == nil {
		var loan []byte
		if loan, err = next(); loan == nil {
			continue
		}
		n, writeErr := to.Write(loan)
		Return(loan)
		if written += int64(n); writeErr != nil {
			return written, writeErr
		}
	}
	if errors.Is(err, io.EOF) {
		return written, nil
	}
	return written, err
}
