package listen

import (
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"time"

	"github.com/legate-mesh/legate/internal/telemetry"
)

const (
	// tlsHandshakeRecord is the first byte that any TLS client sends.
	tlsHandshakeRecord = 0x16
	// complaintInterval is how often a mistake that strangers can repeat is logged.
	complaintInterval = 10 * time.Minute
)

// TLS returns a listener whose connections speak TLS. A caller that sends
// plain text is told so, and logged with the likely mistake.
func TLS(inner net.Listener, settings *tls.Config, log *slog.Logger) net.Listener {
	log = telemetry.Quiet(log, complaintInterval)
	return tls.NewListener(screen{Listener: inner, admits: func(conn net.Conn, first byte) bool {
		if first == tlsHandshakeRecord {
			return true
		}
		log.Warn("a client sent plain text to a TLS port; its address for this agent needs https:// (or CONSUL_HTTP_SSL=true), or a plain-text port",
			"port", inner.Addr(), "from", conn.RemoteAddr())
		refuse(conn, "400 Bad Request", "Client sent an HTTP request to an HTTPS server. Use https:// in the address.")
		return false
	}}, settings)
}

// Plain returns a listener that logs the likely mistake of a caller that starts TLS.
func Plain(inner net.Listener, log *slog.Logger) net.Listener {
	log = telemetry.Quiet(log, complaintInterval)
	return screen{Listener: inner, admits: func(conn net.Conn, first byte) bool {
		if first != tlsHandshakeRecord {
			return true
		}
		log.Warn("a client started TLS on a plain-text port; its address for this agent needs http://, or a TLS port",
			"port", inner.Addr(), "from", conn.RemoteAddr())
		refuse(conn, "400 Bad Request", "This port speaks plain text, not TLS.")
		return false
	}}
}

// refuse writes a whole HTTP response to a connection that no server will read.
func refuse(conn net.Conn, status, text string) {
	// The caller may have gone, and is being cut off either way.
	_ = conn.SetDeadline(time.Now().Add(250 * time.Millisecond))
	_, _ = io.WriteString(conn, "HTTP/1.0 "+status+"\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n"+text+"\n")
	// Closing with input unread would reset the connection, and lose the answer.
	_ = closeWrite(conn)
	_, _ = io.CopyN(io.Discard, conn, 64<<10)
}

func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}

// screen judges each connection by its first byte. That happens in the first
// Read, so a silent caller holds up nobody else.
type screen struct {
	net.Listener
	admits func(conn net.Conn, first byte) bool
}

func (s screen) Accept() (net.Conn, error) {
	conn, err := s.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &screenedConn{Conn: conn, admits: s.admits}, nil
}

type screenedConn struct {
	net.Conn
	admits  func(net.Conn, byte) bool // nil once the first byte is judged
	refused bool
}

func (c *screenedConn) Read(buffer []byte) (int, error) {
	if c.refused {
		return 0, io.EOF
	}
	n, err := c.Conn.Read(buffer)
	if c.admits != nil && n > 0 {
		c.refused, c.admits = !c.admits(c.Conn, buffer[0]), nil
		if c.refused {
			return 0, io.EOF
		}
	}
	return n, err
}

// CloseWrite lets net/http end a response cleanly while a request is still arriving.
func (c *screenedConn) CloseWrite() error { return closeWrite(c.Conn) }
