package link

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/legate-mesh/legate/internal/model"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newSelf(t testing.TB, secrets Secrets) *Self {
	t.Helper()
	identity, err := NewIdentity(NewSeed())
	check(t, err)
	profile := model.Profile{Role: model.RoleServer, Node: model.Node{ID: model.NewID(), Node: "n", Address: "127.0.0.1"}}
	return &Self{Identity: identity, Secrets: secrets, Profile: func() model.Profile { return profile }}
}

// serve runs an acceptor until the test ends. It admits everyone, and yields their connections.
func serve(t testing.TB, self *Self, listener net.Listener) <-chan *Conn {
	conns := make(chan *Conn, 1)
	acceptor := &Acceptor{Self: self, Timeout: model.HandshakeTimeout, Logger: slog.New(slog.DiscardHandler)}
	acceptor.Admit = func(context.Context, *Remote, Request) (Admission, error) {
		return Admission{Serve: func(ctx context.Context, conn *Conn) {
			conns <- conn
			<-ctx.Done()
			_ = conn.Close()
		}}, nil
	}
	var serving sync.WaitGroup
	serving.Go(func() { acceptor.Serve(t.Context(), listener) })
	t.Cleanup(serving.Wait)
	return conns
}

func askForLink(*Remote) (Request, error) { return Request{Purpose: ForLink}, nil }

// overPipe returns both ends of a handshake made in memory, so that it works on fake time too.
func overPipe(t testing.TB, dialer, acceptor *Self, wrap func(net.Conn) net.Conn) (dialled, accepted *Conn) {
	t.Helper()
	queue := NewQueue("test")
	conns := serve(t, acceptor, queue)
	near, far := net.Pipe()
	queue.Offer(t.Context(), far)
	if wrap != nil {
		near = wrap(near)
	}
	dialled, _, err := (&Dialer{dialer}).shakeHands(t.Context(), near, askForLink)
	check(t, err)
	t.Cleanup(func() { _ = dialled.Close() })
	return dialled, <-conns
}
