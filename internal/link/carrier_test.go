package link

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/legate-mesh/legate/internal/socket"
)

// unsure delivers a write and then reports that it failed, once it is told to.
type unsure struct {
	net.Conn
	on atomic.Bool
}

func (u *unsure) Write(p []byte) (int, error) {
	n, err := u.Conn.Write(p)
	if u.on.Load() {
		return n, errors.New("connection reset by peer")
	}
	return n, err
}

// A relay takes a write of no bytes for a request that it may send again.
func TestAFailedWriteCountsWhatMayHaveArrived(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		carrier := new(unsure)
		p := pipePair(t, func(c net.Conn) net.Conn { carrier.Conn = c; return carrier })
		near, far := p.open(t)
		synctest.Wait()
		carrier.on.Store(true)
		n, err := near.Write([]byte("PUT"))
		if got, _ := io.ReadAll(far); string(got) != "PUT" || n != len(got) || !errors.Is(err, ErrClosed) {
			t.Errorf("%q arrived of a write that gave %d, %v", got, n, err)
		}
	})
}

// trickle reads 8 kB a second, and is never silent for long.
type trickle struct{ net.Conn }

func (c trickle) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p[:min(len(p), 1000)])
	time.Sleep(time.Duration(n) * time.Second / 8000)
	return n, err
}

func TestBulkOnASlowWebSocketIsNotTakenForSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sockets, port := NewQueue("sockets"), NewQueue("port")
		conns := serve(t, newSelf(t, Secrets{}), sockets)
		server := &http.Server{Handler: Upgrader{sockets}, ReadHeaderTimeout: time.Minute}
		go func() { _ = server.Serve(port) }()
		defer func() { _ = server.Close() }()
		via := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			near, far := net.Pipe()
			port.Offer(ctx, far)
			return trickle{near}, nil
		}}
		ws, _, err := socket.Dial(t.Context(), via, "http://legate", protocol, nil) //nolint:bodyclose // Dial has closed it
		check(t, err)
		dialled, _, err := (&Dialer{newSelf(t, Secrets{})}).shakeHands(t.Context(), ws, askForLink)
		check(t, err)
		near, far := runPair(t, dialled, <-conns).open(t)
		go func() {
			_, _ = far.Write(make([]byte, 2*window))
			_ = far.Close()
		}()
		if n, err := io.Copy(io.Discard, near); err != nil || n != 2*window {
			t.Errorf("%d bytes came: %v", n, err)
		}
		time.Sleep(time.Second) // for the last read of trickle's
	})
}
