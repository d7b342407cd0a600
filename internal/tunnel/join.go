package tunnel

import (
	"context"
	"net"
	"time"

	"github.com/legate-mesh/legate/internal/splice"
)

// Join carries data between a tunnel and a TCP connection until both have
// finished, one fails or ctx ends. It closes both, and returns why the tunnel
// failed, or nil.
func Join(ctx context.Context, conn *Conn, local net.Conn) error {
	plain := splice.Plain{Conn: local}
	defer context.AfterFunc(ctx, func() {
		conn.Abort(context.Cause(ctx))
		plain.Reset()
	})()
	// A direction that waits on the local side would not notice a failure. The delay lets last words through.
	defer context.AfterFunc(conn.failed, func() { _ = local.SetDeadline(time.Now().Add(resetLinger)) })()
	splice.Both(conn, plain)
	if conn.Err() != nil {
		plain.Reset()
	}
	_ = local.Close()
	_ = conn.Close()
	<-conn.Done()
	return conn.Err()
}
