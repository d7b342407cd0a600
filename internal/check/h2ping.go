package check

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"

	"golang.org/x/net/http2"

	"github.com/legate-mesh/legate/internal/model"
)

// maxFrameSize is the most that HTTP/2 lets a peer send unasked.
const maxFrameSize = 16 << 10

func probeH2Ping(ctx context.Context, def *model.CheckDefinition, settings Settings) (Result, error) {
	var config *tls.Config
	if def.H2PingUseTLS == nil || *def.H2PingUseTLS {
		config = settings.tlsConfig(def)
		config.NextProtos = []string{http2.NextProtoTLS}
	}
	conn, err := dial(ctx, def.H2PING, config)
	if err != nil {
		return Result{}, err
	}
	defer closeWith(ctx, conn)()
	if err := ping(conn); err != nil {
		return Result{}, fmt.Errorf("HTTP2 ping %s failed: %w", def.H2PING, err)
	}
	return passing("HTTP2 ping was successful"), nil
}

// ping opens an HTTP/2 connection, sends a PING and waits for its echo.
func ping(conn io.ReadWriter) error {
	var payload [8]byte
	_, _ = rand.Read(payload[:]) // documented never to fail
	framer := http2.NewFramer(conn, conn)
	framer.SetMaxReadFrameSize(maxFrameSize)
	if _, err := io.WriteString(conn, http2.ClientPreface); err != nil {
		return err
	}
	if err := framer.WriteSettings(); err != nil {
		return err
	}
	if err := framer.WritePing(false, payload); err != nil {
		return err
	}
	for {
		frame, err := framer.ReadFrame()
		if err != nil {
			return err
		}
		switch frame := frame.(type) {
		case *http2.SettingsFrame:
			if !frame.IsAck() {
				err = framer.WriteSettingsAck()
			}
		case *http2.GoAwayFrame:
			err = fmt.Errorf("the server is going away (%v)", frame.ErrCode)
		case *http2.PingFrame:
			if frame.IsAck() && frame.Data == payload {
				// The verdict is in; this only spares the server a log line.
				_ = framer.WriteGoAway(0, http2.ErrCodeNo, nil)
				return nil
			}
		}
		if err != nil {
			return err
		}
	}
}
