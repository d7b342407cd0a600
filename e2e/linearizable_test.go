package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
)

// registerOp is one call on a key. Every value is written once, so a CAS on an
// index is a CAS on the value that was read with it.
type registerOp struct {
	Verb     string // get, put or cas
	Key      string
	Value    string // read or written
	Expected string // by a CAS
	Refused  bool   // the CAS answered false
	Unknown  bool   // no answer came: the write may take effect at any later time, or never
}

var registerModel = porcupine.Model{
	Partition: func(history []porcupine.Operation) [][]porcupine.Operation {
		byKey := map[string][]porcupine.Operation{}
		for _, op := range history {
			key := op.Input.(registerOp).Key
			byKey[key] = append(byKey[key], op)
		}
		return slices.Collect(maps.Values(byKey))
	},
	Init: func() any { return "" },
	Step: func(value, input, _ any) (bool, any) {
		switch op := input.(registerOp); {
		case op.Verb == "get":
			return op.Value == value, value
		case op.Verb == "cas" && op.Expected != value:
			return op.Refused || op.Unknown, value
		default:
			return !op.Refused, op.Value
		}
	},
}

// registerHistory records calls from many clients.
type registerHistory struct {
	began    time.Time
	answered atomic.Int64 // writes

	mu  sync.Mutex
	ops []porcupine.Operation
}

func (h *registerHistory) record(called time.Time, op registerOp) {
	returned := int64(time.Since(h.began))
	if op.Unknown {
		returned = math.MaxInt64
	} else if op.Verb != "get" {
		h.answered.Add(1)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ops = append(h.ops, porcupine.Operation{Input: op, Call: int64(called.Sub(h.began)), Return: returned})
}

func (h *registerHistory) get(ctx context.Context, a *harness.Agent, key string) (pair api.KVPair, ok bool) {
	called := time.Now()
	response, err := a.Try(ctx, http.MethodGet, "/v1/kv/"+key+"?consistent", "")
	var pairs []api.KVPair
	switch {
	case err != nil:
		return pair, false
	case response.Status == http.StatusOK && json.Unmarshal([]byte(response.Body), &pairs) == nil:
		pair = pairs[0]
	case response.Status != http.StatusNotFound:
		return pair, false
	}
	h.record(called, registerOp{Verb: "get", Key: key, Value: string(pair.Value)})
	return pair, true
}

// write leaves out a call that is said not to have been applied, so the check
// fails if it was.
func (h *registerHistory) write(ctx context.Context, a *harness.Agent, op registerOp, query string) {
	called := time.Now()
	response, err := a.Try(ctx, http.MethodPut, "/v1/kv/"+op.Key+query, op.Value)
	if errors.Is(err, syscall.ECONNREFUSED) || strings.HasPrefix(response.Body, "No cluster leader") {
		return
	}
	op.Unknown = err != nil || response.Status != http.StatusOK
	op.Refused = !op.Unknown && strings.TrimSpace(response.Body) == "false"
	h.record(called, op)
}

func (h *registerHistory) runClient(ctx context.Context, id int, a *harness.Agent) {
	random := rand.New(rand.NewPCG(uint64(id), 1))
	for n := 0; ctx.Err() == nil; n++ {
		key, value := fmt.Sprint("register/", random.IntN(3)), fmt.Sprint(id, "-", n)
		if random.IntN(3) == 0 {
			h.write(ctx, a, registerOp{Verb: "put", Key: key, Value: value}, "")
		} else if read, ok := h.get(ctx, a, key); ok {
			h.write(ctx, a, registerOp{Verb: "cas", Key: key, Value: value, Expected: string(read.Value)}, fmt.Sprint("?cas=", read.ModifyIndex))
		}
		time.Sleep(time.Duration(random.IntN(40)) * time.Millisecond) // keeps the history short enough to check
	}
}

func (h *registerHistory) waitForWrites(t *testing.T) {
	t.Helper()
	goal := h.answered.Load() + 60
	harness.Eventually(t, "writes", func() error {
		if answered := h.answered.Load(); answered < goal {
			return fmt.Errorf("%d of %d were answered", answered, goal)
		}
		return nil
	})
}

func TestKVIsLinearizableWhileLeadersAreKilledAndPaused(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, 1, harness.Config{HCL: storageEager})
	history := &registerHistory{began: time.Now()}
	ctx, cancel := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer cancel()
	for id, agent := range slices.Repeat(cluster.Agents(), 2) {
		clients.Go(func() { history.runClient(ctx, id, agent) })
	}

	for range 2 {
		history.waitForWrites(t)
		killed := cluster.Leader()
		killed.Kill()
		history.waitForWrites(t)
		killed.Start().WaitLeader()

		paused := cluster.Leader()
		paused.Pause()
		cluster.Leader(paused)
		history.waitForWrites(t)
		paused.Resume() // it wakes to requests that it may think it can answer
	}
	history.waitForWrites(t)
	cancel()
	clients.Wait()
	for key := range 3 {
		if _, ok := history.get(t.Context(), cluster.Leader(), fmt.Sprint("register/", key)); !ok {
			t.Fatal("the last read failed")
		}
	}

	if result := porcupine.CheckOperationsTimeout(registerModel, history.ops, harness.Patience); result != porcupine.Ok {
		t.Fatalf("the history of %d calls is %s: %+v", len(history.ops), result, history.ops)
	}
	// The check can fail: one more read, of the first value that was written, breaks it.
	first := history.ops[slices.IndexFunc(history.ops, func(op porcupine.Operation) bool { return op.Input.(registerOp).Verb == "put" })]
	stale := first.Input.(registerOp)
	history.record(time.Now(), registerOp{Verb: "get", Key: stale.Key, Value: stale.Value})
	if porcupine.CheckOperationsTimeout(registerModel, history.ops, harness.Patience) == porcupine.Ok {
		t.Error("a stale read passed the check")
	}
	t.Logf("%d calls", len(history.ops))
}
