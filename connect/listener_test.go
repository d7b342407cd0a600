package connect

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// pipeListener is a listener in memory, which lets fake time pass.
type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *pipeListener) Addr() net.Addr { return &net.UnixAddr{Net: "pipe"} }

func (l *pipeListener) dial(t *testing.T) net.Conn {
	near, far := net.Pipe()
	t.Cleanup(func() { _ = near.Close() })
	l.conns <- far
	return near
}

func listenInMemory(t *testing.T, s *Service) (*Listener, *pipeListener) {
	t.Helper()
	inner := &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	listener, err := s.NewListener(t.Context(), inner, ListenOptions{})
	check(t, err)
	return listener, inner
}

// listenAndGreet accepts on loopback, and writes one byte to each caller.
func listenAndGreet(t *testing.T, s *Service) (address string, accepted <-chan *Conn) {
	t.Helper()
	listener, err := s.Listen(t.Context(), "127.0.0.1:0", ListenOptions{})
	check(t, err)
	conns := make(chan *Conn, 16)
	go func() {
		for {
			conn, err := listener.AcceptConn()
			if err != nil {
				return
			}
			_, _ = conn.Write([]byte{1})
			conns <- conn
		}
	}()
	return listener.Addr().String(), conns
}

func call(t *testing.T, from *Service, address string) (*Conn, error) {
	conn, err := from.DialAddress(t.Context(), "db", address)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { _ = conn.Close() })
	_, err = conn.Read(make([]byte, 1))
	return conn, err
}

func TestADenyCutsOnlyItsCaller(t *testing.T) {
	root := newRoot(t, 48*time.Hour)
	db, web, billing := offlineService(t, root, "db"), offlineService(t, root, "web"), offlineService(t, root, "billing")
	address, accepted := listenAndGreet(t, db)
	fromWeb, err := call(t, web, address)
	check(t, err)
	toWeb := <-accepted
	_, err = call(t, billing, address)
	check(t, err)
	toBilling := <-accepted

	db.callers.setPolicy(denying("db", "web"))

	if cause := context.Cause(toWeb.Context()); !errors.Is(cause, ErrDenied) {
		t.Errorf("the cause of web's cut is %v", cause)
	}
	if _, err := fromWeb.Read(make([]byte, 1)); err == nil || errors.Is(err, io.EOF) {
		t.Errorf("web read %v, want an error that is not the end of the data", err)
	}
	if err := toBilling.Context().Err(); err != nil {
		t.Errorf("billing was cut too: %v", err)
	}
	check(t, toBilling.Close())
	if held := len(db.callers.open); held != 0 {
		t.Errorf("%d callers are still held after their connections closed", held)
	}
}

func TestAResumedSessionIsCheckedLikeANewOne(t *testing.T) {
	root := newRoot(t, 48*time.Hour)
	for name, tt := range map[string]struct {
		change          func(t *testing.T, db, web *Service)
		admits, resumes bool
	}{
		"nothing changed":    {func(*testing.T, *Service, *Service) {}, true, true},
		"the same roots":     {func(t *testing.T, db, _ *Service) { db.keys.setTrust(trustIn(t, root)) }, true, true},
		"a deny":             {func(_ *testing.T, db, _ *Service) { db.callers.setPolicy(denying("db", "web")) }, false, false},
		"the root is gone":   {func(t *testing.T, db, _ *Service) { db.keys.setTrust(trustIn(t, newRoot(t, time.Hour))) }, false, false},
		"the caller renewed": {func(t *testing.T, _, web *Service) { web.keys.setLeaf(issue(t, root, identity("web"))) }, true, false},
		"the callee renewed": {func(t *testing.T, db, _ *Service) { db.keys.setLeaf(issue(t, root, identity("db"))) }, true, false},
	} {
		t.Run(name, func(t *testing.T) {
			db, web := offlineService(t, root, "db"), offlineService(t, root, "web")
			address, _ := listenAndGreet(t, db)
			_, err := call(t, web, address)
			check(t, err)
			tt.change(t, db, web)
			conn, err := call(t, web, address)
			if (err == nil) != tt.admits {
				t.Fatalf("the second call: %v; want admitted = %v", err, tt.admits)
			}
			if err == nil && (conn.ConnectionState().DidResume != tt.resumes || conn.Peer() != identity("db")) {
				t.Errorf("resumed = %v with %v, want %v with db", conn.ConnectionState().DidResume, conn.Peer(), tt.resumes)
			}
		})
	}
}

func TestSilentCallersAreDroppedAndBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, inner := listenInMemory(t, offlineService(t, newRoot(t, 48*time.Hour), "db"))
		start := time.Now()
		droppedAfter := func(conn net.Conn) time.Duration {
			_, _ = io.Copy(io.Discard, conn)
			return time.Since(start)
		}
		oldest, second := inner.dial(t), inner.dial(t)
		for range maxHandshakes - 1 {
			inner.dial(t)
		}
		if got := droppedAfter(oldest); got != 0 {
			t.Errorf("past the bound, the oldest was dropped after %v", got)
		}
		if got := droppedAfter(second); got != 10*time.Second {
			t.Errorf("a silent caller was dropped after %v", got)
		}
	})
}

func TestCloseWriteWaitsForASlowReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		root := newRoot(t, 48*time.Hour)
		listener, inner := listenInMemory(t, offlineService(t, root, "db"))
		client := tls.Client(inner.dial(t), offlineService(t, root, "web").ClientTLSConfig("db"))
		check(t, client.Handshake())
		conn, err := listener.AcceptConn()
		check(t, err)
		closed := make(chan error, 1)
		go func() { closed <- conn.CloseWrite() }()
		time.Sleep(time.Minute)
		check(t, client.SetReadDeadline(time.Now().Add(time.Second)))
		if _, err := client.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Errorf("the slow reader got %v, want the end of the data", err)
		}
		check(t, <-closed)
	})
}

func TestDrainHandsOverAHandshakeUnderWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		root := newRoot(t, 48*time.Hour)
		listener, inner := listenInMemory(t, offlineService(t, root, "db"))
		client := tls.Client(inner.dial(t), offlineService(t, root, "web").ClientTLSConfig("db"))
		inner.dial(t) // stays silent, and must not hold up the end
		check(t, listener.Drain())
		check(t, client.Handshake())
		conn, err := listener.Accept()
		check(t, err)
		if caller, _ := Peer(conn.RemoteAddr()); caller != identity("web") {
			t.Errorf("the caller is %v", caller)
		}
		start := time.Now()
		if _, err := listener.Accept(); !errors.Is(err, net.ErrClosed) || time.Since(start) != drainGrace {
			t.Errorf("the next Accept returned %v after %v", err, time.Since(start))
		}
	})
}
