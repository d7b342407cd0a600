package apiclient

import (
	"context"
	"errors"
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/consul/api"
)

var (
	errDown     = &url.Error{Op: "Get", Err: errors.New("connection refused")}
	errNoLeader = api.StatusError{Code: 500, Body: "No cluster leader"}
	errDenied   = api.StatusError{Code: 403, Body: "Permission denied"}
	errGone     = api.StatusError{Code: 403, Body: "ACL not found"}
	errMeshOff  = api.StatusError{Code: 500, Body: "Connect must be enabled in order to use this endpoint"}
)

// script is a Watch whose every request is answered by a function.
type script struct {
	Watch[uint64]
	asked []uint64 // the index of each request
	log   strings.Builder
}

func scripted(answer func(ctx context.Context, request int) (index uint64, err error)) *script {
	s := new(script)
	s.Log, s.Publish = slog.New(slog.NewTextHandler(&s.log, nil)), func(uint64) {}
	s.Fetch = func(q *api.QueryOptions) (uint64, *api.QueryMeta, error) {
		s.asked = append(s.asked, q.WaitIndex)
		index, err := answer(q.Context(), len(s.asked))
		return index, &api.QueryMeta{LastIndex: index}, err
	}
	return s
}

func TestFollowIsPacedAndQuiet(t *testing.T) {
	for name, tt := range map[string]struct {
		answer      func(context.Context, int) (uint64, error)
		least, most int // requests in ten minutes
		lines       int
	}{
		"the agent is down":     {func(context.Context, int) (uint64, error) { return 0, errDown }, 1000, 2100, 1},
		"a refusal":             {func(context.Context, int) (uint64, error) { return 0, errDenied }, 120, 250, 1},
		"the mesh is off":       {func(context.Context, int) (uint64, error) { return 0, errMeshOff }, 120, 250, 1},
		"an answer, no index":   {func(context.Context, int) (uint64, error) { return 0, nil }, 1200, 1201, 0},
		"it never blocks":       {func(context.Context, int) (uint64, error) { return 7, nil }, 1200, 1202, 0},
		"change without a halt": {func(_ context.Context, n int) (uint64, error) { return uint64(n), nil }, 30000, 30001, 0},
		"the agent hangs":       {func(ctx context.Context, _ int) (uint64, error) { <-ctx.Done(); return 0, ctx.Err() }, 25, 31, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
				defer cancel()
				s := scripted(tt.answer)
				if err := s.Follow(ctx); err != nil {
					t.Fatal(err)
				}
				if n := len(s.asked); n < tt.least || n > tt.most {
					t.Errorf("%d requests, want %d to %d", n, tt.least, tt.most)
				}
				if got := strings.Count(s.log.String(), "\n"); got != tt.lines {
					t.Errorf("want %d log lines, got:\n%.500s", tt.lines, s.log.String())
				}
			})
		})
	}
}

func TestFollowStartsAfreshAfterAnOutageAndStopsAtADeadToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		indexes, errs := []uint64{90, 0, 3, 0}, []error{nil, errDown, nil, errGone}
		s := scripted(func(_ context.Context, n int) (uint64, error) { return indexes[n-1], errs[n-1] })
		if err := s.Follow(t.Context()); !IsUnknownToken(err) {
			t.Errorf("Follow returned %v", err)
		}
		if want := []uint64{0, 90, 0, 3}; !slices.Equal(s.asked, want) {
			t.Errorf("it asked at the indexes %v, want %v", s.asked, want)
		}
	})
}

func TestFirstWaitsOnlyForAClusterThatIsStarting(t *testing.T) {
	for _, tt := range []struct {
		err   error
		waits bool
	}{{errNoLeader, true}, {errors.New("no CA root yet"), true}, {errDown, false}, {errDenied, false}, {errGone, false}, {errMeshOff, false}} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			err := scripted(func(context.Context, int) (uint64, error) { return 0, tt.err }).First(t.Context())
			if took := time.Since(start); !errors.Is(err, tt.err) || (took > 0) != tt.waits || took > firstAnswerWithin+time.Second {
				t.Errorf("%v: First returned %v after %v", tt.err, err, took)
			}
		})
	}
}
