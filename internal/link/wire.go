package link

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/legate-mesh/legate/internal/bulk"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/socket"
)

// wire is the carrier under TLS. It notes when bytes last passed each way.
type wire struct {
	bulk.Conn
	opened      time.Time
	read, wrote atomic.Int64 // since opened, so that the monotonic clock counts
	spoken      atomic.Bool  // this end has written
	deciding    atomic.Bool  // the dialer has said all, and waits for this end
}

func newWire(carrier net.Conn) *wire {
	return &wire{Conn: bulk.Conn{Conn: carrier}, opened: time.Now()}
}

// maxSocketRead is about one TLS record. A WebSocket returns only once it has filled
// the buffer, and on a slow link a longer wait would be taken for silence.
const maxSocketRead = 17 << 10

func (w *wire) Read(p []byte) (n int, err error) {
	if ws, ok := w.Conn.Conn.(*socket.Conn); ok {
		n, err = ws.Read(p[:min(len(p), maxSocketRead)])
	} else {
		n, err = w.Conn.Read(p)
	}
	if n > 0 {
		w.read.Store(int64(time.Since(w.opened)))
	}
	return n, err
}

func (w *wire) Write(p []byte) (int, error) {
	w.wrote.Store(int64(time.Since(w.opened)))
	w.spoken.Store(true)
	return w.Conn.Write(p)
}

func (w *wire) lastRead() time.Time  { return w.opened.Add(time.Duration(w.read.Load())) }
func (w *wire) lastWrite() time.Time { return w.opened.Add(time.Duration(w.wrote.Load())) }

// Conn is a connection whose handshake is done. Raft uses one as it is; a link
// makes a Session of it.
type Conn struct {
	*tls.Conn
	Remote Remote

	wire    *wire
	dialled bool
	binding []byte // ties a proof to this TLS session
}

// Write sends the TLS records of p together.
func (c *Conn) Write(p []byte) (int, error) { return c.wire.Through(c.Conn, p) }

// Close cuts the connection at once. TLS's own Close may wait for a peer that
// has stopped reading.
func (c *Conn) Close() error { return c.wire.Close() }

// secure runs the TLS handshake on w.
func secure(ctx context.Context, w *wire, id *Identity, dialled bool) (*Conn, error) {
	c := &Conn{wire: w, dialled: dialled}
	if dialled {
		c.Conn = tls.Client(w, id.tlsConfig())
	} else {
		c.Conn = tls.Server(w, id.tlsConfig())
	}
	if err := c.HandshakeContext(ctx); err != nil {
		return nil, err
	}
	session := c.ConnectionState()
	if session.NegotiatedProtocol != protocol {
		return nil, fmt.Errorf("it does not speak %s", protocol)
	}
	var err error
	if c.Remote.Key, c.Remote.Cluster, err = identify(session.PeerCertificates); err != nil {
		return nil, err
	}
	_, c.Remote.OverHTTP = w.Conn.Conn.(*socket.Conn)
	c.binding, err = session.ExportKeyingMaterial("EXPORTER-legate-join-proof", nil, 32)
	return c, err
}

// Remote is what a handshake has established about the other end.
type Remote struct {
	Key      model.PublicKey // it holds the private half
	Cluster  Fingerprint     // the CA that certifies it as a server; zero if none does
	Shown    Shown           // the proofs that were good
	OverHTTP bool            // the connection is a WebSocket

	// Profile is only its own word. Before the Welcome, a dialer has just the
	// node's ID, name, datacenter and role.
	Profile model.Profile
}
