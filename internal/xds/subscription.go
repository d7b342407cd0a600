package xds

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/xds/resource"
)

const (
	wildcard = "*"
	// maxNameBytes bounds the names that a client subscribes to, of one type.
	maxNameBytes = 4 << 20
	// maxUnanswered is how many responses of a type are remembered until their answer.
	maxUnanswered = 16
)

type names map[string]bool

// subscription is what a client wants of one type, and what it has been sent.
type subscription struct {
	opened bool
	// explicit is set by the first name. Until then, no names means all.
	explicit bool
	names    names // may hold the wildcard

	// sent counts a rejected resource too, so that it is not sent in a loop.
	sent map[string]resource.Resource
	// owed are names to answer for even if nothing changed; greet asks the same for no name.
	owed  names
	greet bool
	// awaited are names that a cluster or listener at the client is warming on.
	awaited names

	unanswered []response
	// rejected are the names in the responses that were rejected, and reason the last reason.
	rejected names
	reason   string
}

func newSubscription() *subscription {
	return &subscription{names: names{}, sent: map[string]resource.Resource{}, owed: names{}, awaited: names{}, rejected: names{}}
}

func (s *subscription) wants(name string) bool { return s.names[wildcard] || s.names[name] }

// change applies a request's names.
func (s *subscription) change(r request, delta bool) error {
	if !s.opened && len(r.subscribe)+len(r.unsubscribe) == 0 {
		s.names[wildcard] = true
	}
	s.explicit = s.explicit || len(r.subscribe) > 0
	before := s.names
	if !delta && s.explicit {
		s.names = names{}
	}
	for _, name := range r.subscribe {
		// A delta client that asks again may have forgotten the resource.
		if _, holds := r.holds[name]; !holds && (delta || !before[name]) {
			s.owed[name] = true
		}
		s.names[name] = true
	}
	for _, name := range r.unsubscribe {
		// The client cannot know whether the wildcard still covers the name.
		s.owed[name] = s.names[name] && s.names[wildcard]
		delete(s.names, name)
	}
	if !s.opened {
		for name, version := range r.holds {
			s.sent[name] = resource.Resource{Name: name, Version: version}
		}
	}
	s.greet = s.greet || s.owed[wildcard] || !s.opened && s.names[wildcard]
	s.opened = true
	maps.DeleteFunc(s.owed, func(name string, owed bool) bool {
		return !owed || name == wildcard || !s.wants(name) && !s.awaited[name]
	})
	maps.DeleteFunc(s.sent, func(name string, _ resource.Resource) bool { return !s.wants(name) })
	maps.DeleteFunc(s.rejected, func(name string, _ bool) bool { return !s.wants(name) })

	size := 0
	for _, set := range []names{s.names, s.owed} {
		for name := range set {
			size += len(name) + 16
		}
	}
	if size > maxNameBytes {
		return model.TooLarge("the names of %s resources that the stream asks for are over the fixed limit of %d bytes", r.kind, maxNameBytes)
	}
	return nil
}

// answered forgets the responses up to a nonce, and returns the one that has it.
func (s *subscription) answered(nonce string) (r response, ok bool) {
	i := slices.IndexFunc(s.unanswered, func(r response) bool { return r.nonce == nonce })
	if i < 0 {
		return r, false
	}
	r = s.unanswered[i]
	s.unanswered = slices.Delete(s.unanswered, 0, i+1)
	return r, true
}

func (s *subscription) accepted(r response) {
	for _, each := range r.resources {
		delete(s.rejected, each.Name)
	}
	if len(s.rejected) == 0 {
		s.reason = ""
	}
}

// stale returns the names that the client has and that no longer exist.
func (s *subscription) stale(wanted map[string]resource.Resource) (gone []string) {
	for name := range s.sent {
		if _, exists := wanted[name]; !exists {
			gone = append(gone, name)
		}
	}
	return gone
}

// catchUp returns what brings the client to wanted, and counts it as sent.
// Without prune, the client keeps what no longer exists.
func (s *subscription) catchUp(wanted map[string]resource.Resource, prune bool) (changed []resource.Resource, removed []string) {
	due := names{}
	for name, r := range wanted {
		if s.wants(name) && (s.owed[name] || s.sent[name].Version != r.Version) {
			due[name] = true
		}
	}
	for name := range s.owed {
		if _, held := s.sent[name]; !held && s.wants(name) {
			due[name] = true
		}
	}
	if prune {
		for _, name := range s.stale(wanted) {
			due[name] = true
		}
	}
	// One bad resource can take a whole response with it. When any of them
	// changes, which may be the cure, the others get another try.
	if slices.ContainsFunc(slices.Collect(maps.Keys(due)), func(name string) bool { return s.rejected[name] }) {
		for name := range s.rejected {
			if _, exists := wanted[name]; exists && s.wants(name) {
				due[name] = true
			}
		}
		clear(s.rejected)
	}
	for _, name := range slices.Sorted(maps.Keys(due)) {
		if r, exists := wanted[name]; exists {
			changed, s.sent[name] = append(changed, r), r
		} else {
			removed = append(removed, name)
			delete(s.sent, name)
		}
		delete(s.owed, name)
		delete(s.awaited, name)
	}
	maps.DeleteFunc(s.awaited, func(name string, _ bool) bool { return wanted[name].Body == nil })
	return changed, removed
}

// whole returns all that the client has been sent, in order.
func (s *subscription) whole() (all []resource.Resource) {
	for _, name := range slices.Sorted(maps.Keys(s.sent)) {
		all = append(all, s.sent[name])
	}
	return all
}

func (s *subscription) version() string {
	hash := sha256.New()
	for _, r := range s.whole() {
		fmt.Fprintln(hash, r.Version)
	}
	return hex.EncodeToString(hash.Sum(nil)[:12])
}
