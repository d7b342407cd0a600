package tunnel

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func unmetered(int, int) {}

// chain is two ends with hops between them, on carriers that buffer nothing.
type chain struct {
	caller, target *Conn
	cut            context.CancelCauseFunc // of the first hop
	outcomes       chan error              // one for each hop
}

func newChain(hops int) *chain {
	c := &chain{outcomes: make(chan error, hops)}
	ctx, cut := context.WithCancelCause(context.Background())
	near, far := net.Pipe()
	c.caller, c.cut = Caller(near), cut
	for range hops {
		from, hopCtx := far, ctx
		to, next := net.Pipe()
		go func() { c.outcomes <- Pass(hopCtx, from, to, unmetered) }()
		far, ctx = next, context.Background()
	}
	c.target = Target(far, unmetered)
	return c
}

func (c *chain) close() {
	_, _ = c.caller.Close(), c.target.Close()
	<-c.caller.Done()
	<-c.target.Done()
}

func TestDataArrivesWholeHoweverItIsCutUp(t *testing.T) {
	data := make([]byte, 2*window)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	size := rapid.SampledFrom([]int{1000, maxBody / 4, maxBody/4 + 1, maxBody, maxBody + 1, window})
	rapid.Check(t, func(t *rapid.T) {
		c := newChain(rapid.IntRange(0, 2).Draw(t, "hops"))
		defer c.close()
		sent, writes, reads := data[:rapid.IntRange(0, len(data)).Draw(t, "length")], size.Draw(t, "write"), size.Draw(t, "read")
		go func() {
			for rest := sent; len(rest) > 0; rest = rest[min(writes, len(rest)):] {
				_, _ = c.caller.Write(rest[:min(writes, len(rest))])
			}
			_ = c.caller.CloseWrite()
		}()
		go func() {
			_, _ = io.CopyBuffer(c.target, c.target, make([]byte, reads))
			_ = c.target.Close()
		}()
		if got, err := io.ReadAll(c.caller); err != nil || !bytes.Equal(got, sent) {
			t.Fatalf("%d of %d bytes came back: %v", len(got), len(sent), err)
		}
	})
}

func TestACleanEndReleasesEveryHopAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, began := newChain(3), time.Now()
		c.close()
		for range 3 {
			if err := <-c.outcomes; err != nil || time.Since(began) > 0 {
				t.Errorf("a hop ended with %v after %v", err, time.Since(began))
			}
		}
	})
}

func TestAStalledReaderHoldsOneWindowAndLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newChain(2)
		defer c.close()
		_ = c.caller.SetWriteDeadline(time.Now().Add(time.Hour))
		sent, err := c.caller.Write(make([]byte, 4*window))
		if !errors.Is(err, os.ErrDeadlineExceeded) || sent > window || sent < window/2 {
			t.Fatalf("wrote %d bytes: %v", sent, err)
		}
		_ = c.caller.CloseWrite()
		if got, err := io.ReadAll(c.target); err != nil || len(got) != sent {
			t.Errorf("an hour later %d of %d bytes were read: %v", len(got), sent, err)
		}
	})
}

func TestAReadGoesOnAfterItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newChain(0)
		defer c.close()
		_ = c.caller.SetReadDeadline(time.Now().Add(time.Second))
		if _, err := c.caller.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal(err)
		}
		_ = c.caller.SetReadDeadline(time.Time{})
		_, _ = c.target.Write([]byte("x"))
		if n, err := c.caller.Read(make([]byte, 1)); n != 1 {
			t.Error(err)
		}
	})
}

func TestBothEndsHearWhyAHopCutThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newChain(2)
		_, _ = c.target.Write(make([]byte, window/2)) // which nobody reads
		c.cut(errors.New("the token has gone"))
		for _, end := range []*Conn{c.caller, c.target} {
			<-end.Done()
			if _, err := io.ReadAll(end); err == nil || err.Error() != "the token has gone" {
				t.Errorf("an end read %v", err)
			}
		}
		<-c.outcomes
		<-c.outcomes
	})
}

func TestABrokenCarrierIsNeverACleanEnd(t *testing.T) {
	flood := bytes.Repeat(newFrame(kindData, make([]byte, 1000)).Bytes, window/1000+1)
	for want, sent := range map[string][]byte{
		"went away":         newFrame(kindData, []byte("half")).Bytes[:6],
		"past the limit":    {byte(kindData), 0xff, 0xff, 0xff},
		"more than it was":  flood,
		"nothing was heard": nil,
		ErrReset.Error():    append(newFrame(99, []byte("from a later version")).Bytes, resetFrame(ErrReset).Bytes...),
	} {
		synctest.Test(t, func(t *testing.T) {
			near, far := net.Pipe()
			conn := Caller(near)
			if sent != nil {
				_, _ = far.Write(sent)
				_ = far.Close()
			}
			<-conn.Done()
			if _, err := io.ReadAll(conn); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		})
	}
}
