package link

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/http/httptest"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// pair is both ends of a running link.
type pair struct {
	near, far *Session
	accepted  chan *Stream // at the far end
	ended     chan error   // why the near end's Run returned
}

func runPair(t testing.TB, dialled, accepted *Conn) *pair {
	p := &pair{
		near: NewSession(dialled, Peer{Name: "far"}), far: NewSession(accepted, Peer{Name: "near"}),
		accepted: make(chan *Stream, 1), ended: make(chan error, 1),
	}
	var running sync.WaitGroup
	running.Go(func() { p.ended <- p.near.Run(t.Context(), func(context.Context, Kind, *Stream) {}) })
	running.Go(func() { _ = p.far.Run(t.Context(), func(_ context.Context, _ Kind, s *Stream) { p.accepted <- s }) })
	t.Cleanup(running.Wait)
	return p
}

func pipePair(t *testing.T, wrap func(net.Conn) net.Conn) *pair {
	dialled, accepted := overPipe(t, newSelf(t, Secrets{}), newSelf(t, Secrets{}), wrap)
	return runPair(t, dialled, accepted)
}

func (p *pair) open(t testing.TB) (near, far *Stream) {
	t.Helper()
	near, err := p.near.Open(KindRequest)
	check(t, err)
	return near, <-p.accepted
}

// deaf drops all that it reads once it is told to.
type deaf struct {
	net.Conn
	on atomic.Bool
}

func (d *deaf) Read(p []byte) (int, error) {
	for {
		if n, err := d.Conn.Read(p); err != nil || !d.on.Load() {
			return n, err
		}
	}
}

func TestAnIdleLinkStaysUpAndASilentOneIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		carrier := new(deaf)
		p := pipePair(t, func(c net.Conn) net.Conn { carrier.Conn = c; return carrier })
		stream, _ := p.open(t)
		time.Sleep(time.Minute + time.Second/2)
		if silence := time.Since(p.near.LastHeard()); silence > pingInterval {
			t.Fatalf("an idle link was last heard %s ago", silence)
		}

		carrier.on.Store(true)
		if _, err := stream.Read(make([]byte, 1)); !errors.Is(err, ErrClosed) {
			t.Errorf("a stream of a lost link gave %v, which must not pass for a clean end", err)
		}
		if silence := time.Since(p.near.LastHeard()); silence != MaxSilence {
			t.Errorf("the link was dropped after %s of silence", silence)
		}
		if err := <-p.ended; !errors.Is(err, errSilent) {
			t.Errorf("Run returned %v", err)
		}
	})
}

func TestAStreamBehavesAsTCPDoes(t *testing.T) {
	for name, behave := range map[string]func(t *testing.T, near, far *Stream){
		"a half-closed stream still reads, however late": func(t *testing.T, near, far *Stream) {
			check(t, near.CloseWrite())
			if _, err := far.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
				t.Errorf("the far end read %v", err)
			}
			time.Sleep(6 * time.Minute)
			_, err := far.Write([]byte("late"))
			check(t, errors.Join(err, far.Close()))
			if got, err := io.ReadAll(near); string(got) != "late" || err != nil {
				t.Errorf("the near end read %q, %v", got, err)
			}
		},
		"Close wakes a Read": func(t *testing.T, near, _ *Stream) {
			time.AfterFunc(time.Second, func() { _ = near.Close() })
			if _, err := near.Read(make([]byte, 1)); !errors.Is(err, net.ErrClosed) {
				t.Errorf("Read gave %v", err)
			}
		},
		"Close stops the other end's writes": func(t *testing.T, near, far *Stream) {
			check(t, near.Close())
			if n, err := io.CopyN(far, rand.Reader, 64<<20); err == nil {
				t.Errorf("all of %d bytes were taken", n)
			}
		},
		"a deadline passes and can be lifted": func(t *testing.T, near, far *Stream) {
			check(t, near.SetDeadline(time.Now().Add(time.Second)))
			_, err := near.Read(make([]byte, 1))
			if timeout, ok := errors.AsType[net.Error](err); !ok || !timeout.Timeout() || !errors.Is(err, os.ErrDeadlineExceeded) {
				t.Errorf("Read gave %v", err)
			}
			check(t, near.SetDeadline(time.Time{}))
			time.AfterFunc(time.Second, func() { _, _ = far.Write([]byte{1}) })
			_, err = near.Read(make([]byte, 1))
			check(t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := pipePair(t, nil)
				near, far := p.open(t)
				behave(t, near, far)
				check(t, errors.Join(near.Close(), far.Close()))
				synctest.Wait()
				for _, s := range []*Session{p.near, p.far} {
					s.mu.Lock()
					if s.cause != nil || len(s.streams) != 0 {
						t.Errorf("the link to %s has %d streams, and has ended with %v", s.peer.Name, len(s.streams), s.cause)
					}
					s.mu.Unlock()
				}
			})
		})
	}
}

func TestAStalledReaderHoldsUpNoOtherStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := pipePair(t, nil)
		stalled, _ := p.open(t)
		go func() { _, _ = io.Copy(stalled, rand.Reader) }()
		time.Sleep(time.Minute)
		near, far := p.open(t)
		_, err := near.Write([]byte{7})
		check(t, err)
		_, err = far.Read(make([]byte, 1))
		check(t, err)
	})
}

var carriers = map[string]func(testing.TB) (Address, net.Listener){
	"tcp": func(t testing.TB) (Address, net.Listener) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		return Address{Target: listener.Addr().String()}, listener
	},
	"websocket": func(t testing.TB) (Address, net.Listener) {
		queue := NewQueue("test")
		server := httptest.NewTLSServer(Upgrader{queue})
		t.Cleanup(server.Close)
		return Address{Target: server.URL, CA: string(server.Certificate().Raw)}, queue
	},
}

func realPair(t testing.TB, address Address, listener net.Listener) *pair {
	conns := serve(t, newSelf(t, Secrets{}), listener)
	dialled, _, err := (&Dialer{newSelf(t, Secrets{})}).Dial(t.Context(), address, askForLink)
	check(t, err)
	accepted := <-conns
	if dialled.Remote.OverHTTP != address.IsURL() || accepted.Remote.OverHTTP != address.IsURL() {
		t.Error("an end has the carrier wrong")
	}
	return runPair(t, dialled, accepted)
}

func TestStreamsCarryTheirOwnBytesIntact(t *testing.T) {
	for name, listen := range carriers {
		t.Run(name, func(t *testing.T) {
			address, listener := listen(t)
			p := realPair(t, address, listener)
			var streams sync.WaitGroup
			for _, size := range []int{0, 1, smallBody, smallBody + 1, maxBody, maxBody + 1, 2 << 20} {
				near, far := p.open(t)
				sent := make([]byte, size)
				_, _ = rand.Read(sent)
				streams.Go(func() { _, _ = io.Copy(far, far); _ = far.Close() })
				streams.Go(func() { _, _ = near.Write(sent); _ = near.CloseWrite() })
				streams.Go(func() {
					if got, err := io.ReadAll(near); err != nil || !bytes.Equal(got, sent) {
						t.Errorf("of %d bytes %d came back: %v", size, len(got), err)
					}
				})
			}
			streams.Wait()
		})
	}
}

func TestALinkWithManyParkedReadersEndsAtOnce(t *testing.T) {
	address, listener := carriers["tcp"](t)
	p := realPair(t, address, listener)
	var readers sync.WaitGroup
	for range 2000 {
		near, far := p.open(t)
		for _, stream := range []*Stream{near, far} {
			readers.Go(func() {
				if _, err := stream.Read(make([]byte, 1)); !errors.Is(err, ErrClosed) {
					t.Errorf("Read gave %v", err)
				}
				_ = stream.Close()
			})
		}
	}
	began := time.Now()
	p.near.Close(ErrClosed)
	readers.Wait()
	if took := time.Since(began); took > 3*time.Second { // a spinning reader takes a time slice of 10 ms
		t.Errorf("it took %s", took)
	}
}

func BenchmarkStream(b *testing.B) {
	for name, listen := range carriers {
		for use, size := range map[string]int{"round-trip": 256, "bulk": 1 << 20} {
			b.Run(name+"/"+use, func(b *testing.B) {
				address, listener := listen(b)
				near, far := realPair(b, address, listener).open(b)
				go func() {
					for message := make([]byte, size); ; _, _ = far.Write(message[:1]) {
						if _, err := io.ReadFull(far, message); err != nil {
							return
						}
					}
				}()
				message := make([]byte, size)
				b.SetBytes(int64(size))
				for b.Loop() {
					_, err := near.Write(message)
					check(b, err)
					_, err = near.Read(message[:1])
					check(b, err)
				}
			})
		}
	}
}
