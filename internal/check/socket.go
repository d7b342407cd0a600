package check

import (
	"context"
	"crypto/tls"
	"net"

	"github.com/legate-mesh/legate/internal/model"
)

// dial connects over TCP, and shakes hands if config is not nil.
func dial(ctx context.Context, address string, config *tls.Config) (net.Conn, error) {
	if config == nil {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	return (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", address)
}

// closeWith closes conn when ctx ends, which wakes whatever waits on it. The
// function that it returns closes it at once.
func closeWith(ctx context.Context, conn net.Conn) func() {
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	return func() {
		stop()
		_ = conn.Close()
	}
}

func probeTCP(ctx context.Context, def *model.CheckDefinition, settings Settings) (Result, error) {
	var config *tls.Config
	protocol := "TCP"
	if def.TCPUseTLS {
		config, protocol = settings.tlsConfig(def), "TCP+TLS"
	}
	conn, err := dial(ctx, def.TCP, config)
	if err != nil {
		return Result{}, err
	}
	_ = conn.Close()
	return passing("%s connect %s: Success", protocol, def.TCP), nil
}

// probeUDP passes on an answer and on silence, since most UDP services ignore
// what they do not understand. Only a refusal shows that nothing listens.
func probeUDP(ctx context.Context, def *model.CheckDefinition, _ Settings) (Result, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "udp", def.UDP)
	if err != nil {
		return Result{}, err
	}
	defer closeWith(ctx, conn)()
	if _, err := conn.Write([]byte(userAgent)); err != nil {
		return Result{}, err
	}
	// Windows fails a read whose buffer is smaller than the datagram.
	if _, err := conn.Read(make([]byte, 64<<10)); err != nil && ctx.Err() == nil {
		return Result{}, err
	}
	return passing("UDP connect %s: Success", def.UDP), nil
}
