package link

import (
	"encoding/binary"
	"sync"
)

// muxConn is a Conn as yamux sees it.
type muxConn struct {
	*Conn
	ending func() // called before yamux learns that the connection is over
	header []byte // waiting for its body; only yamux's one sending goroutine writes
}

const (
	yamuxHeaderSize = 12
	yamuxTypeData   = 0
)

var frameBuffers = sync.Pool{New: func() any { return new([yamuxHeaderSize + maxWrite]byte) }}

func (c *muxConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err != nil {
		c.ending()
	}
	return n, err
}

func (c *muxConn) write(p []byte) (int, error) {
	n, err := c.wire.batch.Through(c.Conn, p) // a frame's TLS records leave together
	if err != nil {
		c.ending()
	}
	return n, err
}

// Write sends a data frame's header together with its body, which yamux writes
// apart. That halves the TLS records and the system calls.
func (c *muxConn) Write(p []byte) (int, error) {
	if len(c.header) == 0 {
		if len(p) == yamuxHeaderSize && p[1] == yamuxTypeData && binary.BigEndian.Uint32(p[8:]) > 0 {
			c.header = append(c.header, p...)
			return len(p), nil
		}
		return c.write(p)
	}
	buffer := frameBuffers.Get().(*[yamuxHeaderSize + maxWrite]byte)
	defer frameBuffers.Put(buffer)
	frame := append(append(buffer[:0], c.header...), p...)
	c.header = c.header[:0]
	if _, err := c.write(frame); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Close is the first that this end hears of a shutdown for a protocol error.
func (c *muxConn) Close() error {
	c.ending()
	return c.Conn.Close()
}
