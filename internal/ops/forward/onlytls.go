package forward

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/tunnel"
)

// The first bytes of TLS (RFC 8446, 5.1 and 4).
const alertRecord, handshakeRecord, majorVersion, newestMinor, clientHello = 21, 22, 3, 4, 1

var errNotTLS = errors.New("a relay carries only a stream that starts as TLS, in both directions")

// joinTLS carries a relay to local. Nothing passes until the caller has begun as TLS, and nothing back until local has.
func joinTLS(ctx context.Context, conn *tunnel.Conn, local halfCloser) error {
	stop := context.AfterFunc(ctx, func() { conn.Abort(context.Cause(ctx)) })
	err := passHello(conn, local)
	if stop(); err != nil {
		conn.Abort(err)
		<-conn.Done()
		return conn.Err()
	}
	return tunnel.Join(ctx, conn, &tlsServer{halfCloser: local, abort: conn.Abort})
}

// passHello passes on the first bytes if they start a record that holds a ClientHello.
func passHello(conn *tunnel.Conn, local net.Conn) error {
	var head [6]byte
	_ = conn.SetReadDeadline(time.Now().Add(model.HandshakeTimeout))
	_, err := io.ReadFull(conn, head[:])
	if err != nil || head[0] != handshakeRecord || head[1] != majorVersion || head[2] > newestMinor || head[5] != clientHello {
		return errNotTLS
	}
	_ = conn.SetReadDeadline(time.Time{})
	_, err = local.Write(head[:])
	return err
}

// halfCloser is a TCP connection with no way around Read.
type halfCloser interface {
	net.Conn
	CloseWrite() error
	SetLinger(seconds int) error
}

// tlsServer is a port that must answer as TLS. Whoever may write a service can register
// any port as native, and many plain-text servers skip a first line that they cannot read.
type tlsServer struct {
	halfCloser
	abort    func(error)
	answered bool
}

func (s *tlsServer) Read(data []byte) (int, error) {
	if s.answered {
		return s.halfCloser.Read(data)
	}
	n, err := io.ReadAtLeast(s.halfCloser, data, 2)
	if err != nil {
		return 0, err
	}
	if data[0] != handshakeRecord && data[0] != alertRecord || data[1] != majorVersion {
		s.abort(errNotTLS)
		return 0, errNotTLS
	}
	s.answered = true
	return n, nil
}
