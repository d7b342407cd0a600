package xds

import (
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/xds/resource"
)

const (
	// patience is how long one step of an update waits for the client to finish the
	// step before. A client that has never asked for endpoints may not mean to.
	patience      = 5 * time.Second
	shortPatience = time.Second
	// maxKept bounds the old clusters that a client keeps while it rejects its new routes.
	maxKept = 256
)

// session sends one client what it lacks, in the order that drops no traffic:
// clusters, their endpoints, listeners, their routes, and only then removals.
type session struct {
	wire wire
	log  *slog.Logger

	wanted        resource.Set // nil until the proxy's first snapshot
	subscriptions map[resource.Type]*subscription
	nonce         int

	warming, switching gate
}

func newSession(w wire, log *slog.Logger) *session {
	s := &session{wire: w, log: log, subscriptions: map[resource.Type]*subscription{}}
	for _, kind := range resource.Types {
		s.subscriptions[kind] = newSubscription()
	}
	return s
}

// take applies a request.
func (s *session) take(r request) error {
	sub := s.subscriptions[r.kind]
	switch {
	case r.kind == "":
		return model.Invalid("a request needs a type_url")
	case sub == nil:
		return nil // a type of which no resource ever exists
	}
	if answered, ok := sub.answered(r.nonce); ok && r.rejected {
		s.reject(sub, answered, r.reason)
	} else if ok {
		sub.accepted(answered)
	}
	return sub.change(r, s.wire.isDelta())
}

// privateKey finds a key in the resource that Envoy may quote in its reason.
var privateKey = regexp.MustCompile(`(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(-----END [A-Z ]*PRIVATE KEY-----|$)`)

func (s *session) reject(sub *subscription, r response, reason string) {
	rejections.Inc()
	for _, each := range r.resources {
		if _, held := sub.sent[each.Name]; held {
			sub.rejected[each.Name] = true
		}
	}
	reason = fmt.Sprintf("%.2000s", privateKey.ReplaceAllString(reason, "[a private key]"))
	if reason != sub.reason || reason == "" {
		s.log.Error("a proxy rejected its configuration, which is sent again only when it changes", "type", r.kind.String(), "reason", reason)
	}
	sub.reason = reason
}

// advance sends all that is due. What has to wait is due after the next request, or at alarm.
func (s *session) advance() error {
	if s.wanted == nil {
		return nil
	}
	clusters, endpoints := s.subscriptions[resource.Clusters], s.subscriptions[resource.Endpoints]
	listeners, routes := s.subscriptions[resource.Listeners], s.subscriptions[resource.Routes]
	wait := patience
	if !endpoints.opened {
		wait = shortPatience
	}

	// Envoy accepts clusters only once they are warm, so endpoints must not wait for that.
	if err := s.push(false, resource.Clusters, resource.Endpoints); err != nil {
		return err
	}
	// Routes are not warmed: one that came before its cluster's endpoints would fail calls.
	if s.warming.holds(len(endpoints.awaited) > 0, wait) {
		s.switching = gate{}
		return nil
	}
	clear(endpoints.awaited)
	if err := s.push(true, resource.Listeners); err != nil {
		return err
	}
	if err := s.push(false, resource.Routes); err != nil {
		return err
	}

	old := len(clusters.stale(s.wanted[resource.Clusters]))
	switching := len(routes.awaited)+len(listeners.unanswered)+len(routes.unanswered) > 0
	if s.switching.holds(old > 0 && switching, wait) || old > 0 && old <= maxKept && len(listeners.rejected)+len(routes.rejected) > 0 {
		return nil
	}
	return s.push(true, resource.Routes, resource.Clusters, resource.Endpoints)
}

// push sends a response for each type of which something is due.
func (s *session) push(prune bool, kinds ...resource.Type) error {
	for _, kind := range kinds {
		if r, due := s.respond(kind, prune); due {
			if err := s.wire.send(r); err != nil {
				return err
			}
		}
	}
	return nil
}

// children are the types that Envoy asks for by name, after it has read their parent.
var children = map[resource.Type]resource.Type{resource.Clusters: resource.Endpoints, resource.Listeners: resource.Routes}

func (s *session) respond(kind resource.Type, prune bool) (r response, due bool) {
	sub := s.subscriptions[kind]
	r.resources, r.removed = sub.catchUp(s.wanted[kind], prune)
	child, isParent := children[kind]
	// The state-of-the-world form has no way to remove a child: its parent stops naming it.
	if len(r.resources) == 0 && !sub.greet && (len(r.removed) == 0 || !s.wire.isDelta() && !isParent) {
		return r, false
	}
	for _, parent := range r.resources {
		// A changed cluster stays cold until its endpoints come again, changed or not.
		if parent.Needs != "" {
			s.subscriptions[child].owed[parent.Needs], s.subscriptions[child].awaited[parent.Needs] = true, true
		}
	}
	if isParent && !s.wire.isDelta() {
		r.resources = sub.whole()
	}
	s.nonce++
	r.kind, r.nonce, r.version, sub.greet = kind, strconv.Itoa(s.nonce), sub.version(), false
	sub.unanswered = append(slices.Delete(sub.unanswered, 0, max(0, len(sub.unanswered)+1-maxUnanswered)), r)
	return r, true
}

// alarm fires when a step has waited long enough. It is nil if none waits.
func (s *session) alarm() <-chan time.Time {
	for _, g := range []gate{s.warming, s.switching} {
		if !g.until.IsZero() {
			return time.After(time.Until(g.until))
		}
	}
	return nil
}

// gate holds a step back while the client is busy, but only for so long.
type gate struct{ until time.Time }

func (g *gate) holds(busy bool, longest time.Duration) bool {
	switch now := time.Now(); {
	case busy && g.until.IsZero():
		g.until = now.Add(longest)
	case !busy || !now.Before(g.until):
		g.until = time.Time{}
	}
	return !g.until.IsZero()
}
