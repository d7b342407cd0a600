package history

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"syscall"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
)

// Mode is the consistency that a read asks for.
type Mode string

// Only consistent reads are promised to be linearizable.
const (
	Consistent Mode = "consistent"
	Stale      Mode = "stale"
)

// refusals start the errors that promise that a write was not applied.
var refusals = []string{"No cluster leader", "No known Consul servers", "the server's disk is full", "invalid session"}

// NotApplied reports whether a write's outcome promises that it had no effect.
func NotApplied(response harness.Response, err error) bool {
	for _, words := range refusals {
		if strings.HasPrefix(response.Body, words) {
			return true
		}
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

// Get reads a register or a lock, and reports whether an answer came.
func (h *History) Get(ctx context.Context, a *harness.Agent, key string, mode Mode) (pair api.KVPair, ok bool) {
	called := time.Now()
	response, err := a.Try(ctx, http.MethodGet, "/v1/kv/"+key+"?"+string(mode), "")
	var pairs []api.KVPair
	switch {
	case err != nil:
		return pair, false
	case response.Status == http.StatusOK && json.Unmarshal([]byte(response.Body), &pairs) == nil && len(pairs) == 1:
		pair = pairs[0]
	case response.Status != http.StatusNotFound:
		return pair, false
	}
	h.add(Span{called, time.Now()}, call{Verb: get, Key: key, Value: cmp.Or(pair.Session, string(pair.Value)), Agent: a.Name})
	return pair, true
}

// Put writes a value that the key never had. Like the other writes, it reports whether the answer was true.
func (h *History) Put(ctx context.Context, a *harness.Agent, key, value string) bool {
	return h.write(ctx, a, call{Verb: put, Key: key, Value: value}, "kv/"+key, value)
}

// Change makes one random change to a register: a put, or a read and a CAS on what it read.
func (h *History) Change(ctx context.Context, a *harness.Agent, key, value string, random *rand.Rand) bool {
	if random.IntN(3) == 0 {
		return h.Put(ctx, a, key, value)
	}
	read, ok := h.Get(ctx, a, key, Consistent)
	op := call{Verb: cas, Key: key, Value: value, Expected: string(read.Value)}
	return ok && h.write(ctx, a, op, fmt.Sprint("kv/", key, "?cas=", read.ModifyIndex), value)
}

// Acquire takes a lock, for a session that has no lock delay and ends only by End.
func (h *History) Acquire(ctx context.Context, a *harness.Agent, key, session string) bool {
	return h.write(ctx, a, call{Verb: acquire, Key: key, Value: session}, "kv/"+key+"?acquire="+session, "")
}

// Release gives a lock up.
func (h *History) Release(ctx context.Context, a *harness.Agent, key, session string) bool {
	return h.write(ctx, a, call{Verb: release, Key: key, Value: session}, "kv/"+key+"?release="+session, "")
}

// End destroys a session that was used for that lock alone.
func (h *History) End(ctx context.Context, a *harness.Agent, key, session string) bool {
	return h.write(ctx, a, call{Verb: end, Key: key, Value: session}, "session/destroy/"+session, "")
}

// write leaves out a call that is said not to have been applied, so the check fails if it was.
func (h *History) write(ctx context.Context, a *harness.Agent, op call, path, body string) bool {
	if ctx.Err() != nil {
		return false
	}
	span := Span{Called: time.Now()}
	response, err := a.Try(ctx, http.MethodPut, "/v1/"+path, body)
	if NotApplied(response, err) {
		return false
	}
	answered := err == nil && response.Status == http.StatusOK
	if answered {
		span.Returned = time.Now()
	}
	op.Agent, op.Refused = a.Name, answered && strings.TrimSpace(response.Body) == "false"
	h.add(span, op)
	return answered && !op.Refused
}
