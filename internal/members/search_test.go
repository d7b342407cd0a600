package members

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/legate-mesh/legate/internal/link"
)

// searchFor runs a client's search for a span, and returns when each address was tried, and the log.
func searchFor(t *testing.T, span time.Duration, s search, attempt func(context.Context, string) error, targets ...string) (map[string][]time.Duration, string) {
	var mu sync.Mutex
	var log bytes.Buffer
	tried, start := map[string][]time.Duration{}, time.Now()
	var addresses []link.Address
	for _, target := range targets {
		addresses = append(addresses, link.Address{Target: target})
	}
	s.stagger, s.log = clientStagger, slog.New(slog.NewTextHandler(&log, nil))
	s.candidates = func() ([]link.Address, <-chan struct{}) { return addresses, nil }
	s.attempt = func(ctx context.Context, address link.Address) error {
		mu.Lock()
		tried[address.Target] = append(tried[address.Target], time.Since(start))
		mu.Unlock()
		return attempt(ctx, address.Target)
	}
	ctx, cancel := context.WithTimeout(t.Context(), span)
	defer cancel()
	s.run(ctx)
	return tried, log.String()
}

func hang(ctx context.Context, _ string) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestAnAddressThatHangsHoldsUpNoOtherAndFailuresAreLoggedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const stalled, refusing, own = "10.0.0.1:1", "10.0.0.2:1", "10.0.0.3:1"
		tried, log := searchFor(t, time.Minute, search{}, func(ctx context.Context, target string) error {
			switch target {
			case refusing:
				return errors.New("refused")
			case own:
				return link.ErrSelf
			}
			return hang(ctx, target)
		}, stalled, refusing, own)

		times := append(tried[refusing], time.Minute)
		if len(tried[stalled]) != 1 || len(tried[own]) != 1 || times[0] != clientStagger || len(times) > 70 {
			t.Errorf("the attempts were %v", tried)
		}
		for i := 1; i < len(times); i++ {
			if pause := times[i] - times[i-1]; pause > maxRedialPause {
				t.Errorf("attempt %d came after a pause of %s", i, pause)
			}
		}
		if strings.Count(log, "\n") != 1 || !strings.Contains(log, refusing) {
			t.Errorf("the log is:\n%s", log)
		}
	})
}

func TestAStalledIngressIsDialledAgainInCaseAnotherServerAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tried, _ := searchFor(t, time.Minute, search{}, hang, "https://ingress")
		if want := []time.Duration{0, time.Second, 2 * time.Second}; !slices.Equal(tried["https://ingress"], want) {
			t.Errorf("the attempts were at %v, want %v", tried, want)
		}
	})
}

func TestANameIsResolvedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const before, after, moved = "10.0.0.1:8301", "10.0.0.2:8301", 20 * time.Second
		start := time.Now()
		s := search{resolve: func(context.Context, link.Address) ([]link.Address, error) {
			switch now := time.Since(start); {
			case now < moved/2:
				return []link.Address{{Target: before}}, nil
			case now < moved:
				return nil, errors.New("no such host")
			}
			return []link.Address{{Target: after}}, nil
		}}
		tried, _ := searchFor(t, time.Minute, s, func(context.Context, string) error { return errors.New("refused") }, "consul-0.consul:8301")
		if len(tried) != 2 || tried[after][0] > moved+maxRedialPause || slices.Max(tried[before]) > moved+maxRedialPause {
			t.Errorf("the attempts were %v", tried)
		}
	})
}
