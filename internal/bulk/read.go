package bulk

import (
	"errors"
	"io"
)

// largeRead is a size that is not worth reading ahead of.
const largeRead = Size / 2

// ahead is what a Conn has read before it was asked to.
type ahead struct {
	source  source
	flowing bool   // more is likely to be waiting
	loan    []byte // nil once all of it is taken
	taken   int
	err     error // is due after loan
	only    bool  // a Read gets nothing else
}

// errDry is what a layer gets in place of a wait. It goes on after one, as it does after a deadline.
var errDry error = dryError{}

type dryError struct{}

func (dryError) Error() string   { return "nothing more has been read ahead" }
func (dryError) Timeout() bool   { return true }
func (dryError) Temporary() bool { return true }

// Read reads ahead while data comes in bulk.
func (c *Conn) Read(p []byte) (n int, err error) {
	a := &c.ahead
	switch {
	case a.loan != nil || a.err != nil:
	case a.only:
		return 0, errDry
	case !a.flowing || len(p) >= largeRead:
		n, err = c.Conn.Read(p)
		a.flowing = n == len(p)
		return n, err
	default:
		c.readAhead()
	}
	if a.loan == nil {
		err, a.err = a.err, nil
		return 0, err
	}
	n = copy(p, a.loan[a.taken:])
	if a.taken += n; a.taken == len(a.loan) {
		Return(a.loan)
		a.loan, a.taken = nil, 0
	}
	return n, nil
}

func (c *Conn) readAhead() {
	a := &c.ahead
	if a.source == nil {
		a.source = sourceOf(c.Conn)
	}
	a.loan, a.err = a.source()
	a.flowing = len(a.loan) >= idleSize
}

// CopyThrough is Copy from a layer that reads from c, and that bears a timeout as
// TLS does. All that has arrived leaves in one write, and the wait for more is outside the layer.
func (c *Conn) CopyThrough(to io.Writer, layer io.Reader) (int64, error) {
	dry := false
	return source(func() ([]byte, error) {
		if dry {
			c.readAhead()
		}
		c.ahead.only = true
		loan, err := readAll(layer)
		c.ahead.only = false
		if dry = errors.Is(err, errDry); dry {
			return loan, nil
		}
		return loan, err
	}).drainTo(to)
}

// readAll reads until r fails or a buffer is full.
func readAll(r io.Reader) (_ []byte, err error) {
	loan, total := Borrow(), 0
	for total < len(loan) && err == nil {
		var n int
		n, err = r.Read(loan[total:])
		total += n
	}
	return filled(loan, total), err
}
