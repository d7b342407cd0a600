package connect

import (
	"net/http"
	"strings"

	"github.com/legate-mesh/legate/internal/intention"
)

// An Admission is a request that the intentions allow, from [Service.Admit] until Release.
type Admission struct {
	// Path is the one to serve, with its escapes and without the query. Where HTTP
	// permissions decided, it is the normalized path that they were matched against.
	Path string

	callers *callers
	caller  Identity
	request intention.Request
	revoke  func(error)
}

// Admit decides one HTTP request by the intentions, HTTP permissions included,
// and returns an [ErrDenied] that says what decided. It does not ask the agent.
//
// If the intentions deny the request before Release, or the Service ends, revoke
// is called once with the reason. It must not block or call the Service: a
// [context.CancelCauseFunc] fits. r's headers must not change until Release.
func (s *Service) Admit(caller Identity, r *http.Request, revoke func(error)) (*Admission, error) {
	a := &Admission{
		callers: s.callers, caller: caller, revoke: revoke,
		request: intention.Request{Method: r.Method, Host: r.Host, Path: RawPath(r), Query: r.URL.RawQuery, Header: r.Header},
	}
	if err := s.callers.admitRequest(a); err != nil {
		return nil, err
	}
	return a, nil
}

// MayRequest reports whether the intentions may allow some request of caller's. Only [Service.Admit] decides one.
func (s *Service) MayRequest(caller Identity) bool {
	s.callers.mu.Lock()
	p, ended := s.callers.policy, s.callers.ended
	s.callers.mu.Unlock()
	rule := p.intentions.Find(caller.Service, p.service)
	if rule.PerRequest() {
		return ended == nil && intention.AllowsSome(rule.Intention.Permissions, p.defaultAllow)
	}
	return ended == nil && rule.AllowsConnection(p.defaultAllow)
}

// RawPath returns a request's path exactly as it was sent, which r.URL may not.
func RawPath(r *http.Request) string {
	if path, _, _ := strings.Cut(r.RequestURI, "?"); strings.HasPrefix(path, "/") || path == "*" {
		return path
	}
	return "/" + strings.TrimPrefix(r.URL.EscapedPath(), "/")
}

// Release says that the request has been served.
func (a *Admission) Release() {
	a.callers.mu.Lock()
	defer a.callers.mu.Unlock()
	delete(a.callers.requests, a)
}

// admitRequest decides outside the lock, since a pattern can be slow, and again if the policy changed meanwhile.
func (c *callers) admitRequest(a *Admission) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.ended == nil {
		decidedBy := c.policy
		c.mu.Unlock()
		a.Path, err = decidedBy.authorizeRequest(a.caller, a.request)
		c.mu.Lock()
		if err != nil {
			return err
		}
		if c.policy.intentions == decidedBy.intentions && c.ended == nil {
			c.requests[a] = struct{}{}
			return nil
		}
	}
	return c.ended
}

func (c *callers) revokeRequestsLocked() {
	for a := range c.requests {
		err := c.ended
		if err == nil {
			_, err = c.policy.authorizeRequest(a.caller, a.request)
		}
		if err != nil {
			delete(c.requests, a)
			a.revoke(err)
		}
	}
}
