package proxy

import (
	"bytes"
	"errors"
	"io"
	"testing"
	"testing/synctest"

	"pgregory.net/rapid"
)

func TestATryGetsTheWholeBodyOrNone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		body := rapid.SliceOfN(rapid.Byte(), 0, 100).Draw(t, "body")
		kept := &replay{source: bytes.NewReader(body), limit: rapid.IntRange(0, 100).Draw(t, "limit")}
		furthest := 0
		for _, size := range append(rapid.SliceOfN(rapid.IntRange(0, 100), 0, 4).Draw(t, "tries"), len(body)+1) {
			try, err := kept.again()
			if gone := furthest > kept.limit; gone || err != nil {
				if !gone || !errors.Is(err, errBodyGone) {
					t.Fatalf("after %d bytes: %v", furthest, err)
				}
				return
			}
			got, err := io.ReadAll(io.LimitReader(try, int64(size)))
			if err != nil || !bytes.Equal(got, body[:min(size, len(body))]) {
				t.Fatalf("a try read %x, %v", got, err)
			}
			furthest = max(furthest, len(got))
		}
	})
}

func TestWhatAnAbandonedTryReadsGoesToTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, caller := io.Pipe()
		kept := &replay{source: source, limit: 5}
		first, _ := kept.again()
		abandoned := make(chan error)
		go func() {
			_, err := io.ReadAll(first)
			abandoned <- err
		}()
		_, _ = io.WriteString(caller, "early")
		synctest.Wait()

		second, err := kept.again()
		start := make([]byte, 5)
		if _, readErr := io.ReadFull(second, start); err != nil || readErr != nil {
			t.Fatal(err, readErr)
		}
		_, _ = io.WriteString(caller, " and late")
		_ = caller.Close()
		if err := <-abandoned; !errors.Is(err, errSuperseded) {
			t.Errorf("the first try ended with %v", err)
		}
		if rest, err := io.ReadAll(second); string(start)+string(rest) != "early and late" || err != nil {
			t.Errorf("the second try read %q, %q, %v", start, rest, err)
		}
	})
}
