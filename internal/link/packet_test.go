package link

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/legate-mesh/legate/internal/flow"
)

// facing returns a session at the accepting end, whose streams nobody reads, and the bare connection to it.
func facing(t *testing.T) (session *Session, other *Conn, ended <-chan error) {
	other, accepted := overPipe(t, newSelf(t, Secrets{}), newSelf(t, Secrets{}), nil)
	session, outcome := NewSession(accepted, Peer{Name: "other"}), make(chan error, 1)
	var running sync.WaitGroup
	running.Go(func() { outcome <- session.Run(t.Context(), func(context.Context, Kind, *Stream) {}) })
	t.Cleanup(running.Wait)
	return session, other, outcome
}

func TestAPeerThatBreaksTheProtocolLosesItsLink(t *testing.T) {
	open := func(id uint32) []byte { return appendPacket(nil, packetOpen, id, []byte{byte(KindRequest)}) }
	var flood []byte
	for i := range uint32(2*MaxStreams + 1) {
		flood = appendPacket(append(flood, open(2*i+1)...), packetClose, 2*i+1, nil)
	}
	for name, c := range map[string]struct {
		sent []byte
		want error
	}{
		"a body past the limit":              {[]byte{byte(packetData), 0xff, 0xff, 0xff, 0, 0, 0, 1}, errMalformed},
		"a stream of no kind":                {appendPacket(nil, packetOpen, 1, nil), errMalformed},
		"a number of this end's":             {open(2), errMalformed},
		"a number that is in use":            {append(open(1), open(1)...), errMalformed},
		"data past the window":               {append(open(1), bytes.Repeat(appendPacket(nil, packetData, 1, []byte{0}), window/32)...), flow.ErrOverrun},
		"streams that it closes at once":     {flood, errFlooded},
		"only what a later version may send": {appendPacket(appendPacket(open(1), 99, 1, []byte("new")), packetData, 7, []byte("late")), errSilent},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				_, other, ended := facing(t)
				go func() { _, _ = io.Copy(io.Discard, other) }()
				_, _ = other.Write(c.sent)
				if err := <-ended; !errors.Is(err, c.want) {
					t.Errorf("the link ended with %v", err)
				}
			})
		})
	}
}

func TestAPeerThatTalksButNeverReadsLosesItsLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, other, ended := facing(t)
		began := time.Now()
		for ping := appendPacket(nil, packetPing, 0, nil); len(ended) == 0; time.Sleep(pingInterval) {
			_, _ = other.Write(ping)
		}
		if err := <-ended; !errors.Is(err, errUnread) || time.Since(began) > 2*writeTimeout {
			t.Errorf("the link ended with %v after %s", err, time.Since(began))
		}
	})
}

func TestSmallPacketsGoAheadOfBulkThatWaits(t *testing.T) {
	dialled, accepted := overPipe(t, newSelf(t, Secrets{}), newSelf(t, Secrets{}), nil)
	defer func() { _, _ = dialled.Close(), accepted.Close() }()
	out := outbox{conn: dialled}
	var sending sync.WaitGroup
	defer sending.Wait()
	out.turn.Lock() // as a write on a slow carrier holds it
	sending.Go(func() { _ = out.sendData(1, make([]byte, maxBody)) })
	out.post(packetData, 3, []byte("news"))
	out.turn.Unlock()

	want := appendPacket(appendPacket(nil, packetData, 3, []byte("news")), packetData, 1, make([]byte, maxBody))
	got := make([]byte, len(want))
	if _, err := io.ReadFull(accepted, got); err != nil || !bytes.Equal(got, want) {
		t.Errorf("the carrier began with % x: %v", got[:packetHeader], err)
	}
}

func TestStreamNumbersWrapAroundThoseInUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := pipePair(t, nil)
		old, _ := p.open(t)
		p.near.mu.Lock()
		p.near.lastID = math.MaxUint32 - 2
		p.near.mu.Unlock()
		for _, want := range []uint32{math.MaxUint32, 1, old.id + 2} {
			if near, far := p.open(t); near.id != want || far.id != want {
				t.Errorf("the stream is %d here and %d there, want %d", near.id, far.id, want)
			}
		}
	})
}
