package connect

import (
	"log/slog"
	"sync"
)

// callers is the policy together with the open connections and requests that it
// admitted. One lock covers them, so that none slips in between a change of
// policy and the sweep that follows it.
type callers struct {
	log *slog.Logger

	mu       sync.Mutex
	policy   policy
	open     map[admittedAs]map[*carrier]struct{}
	requests map[*Admission]struct{}
	ended    error
}

// admittedAs is what a connection's admission depends on.
type admittedAs struct {
	caller     Identity
	perRequest bool // the policy decides its requests instead
}

func (c *carrier) admittedAs() admittedAs { return admittedAs{c.peer, c.perRequest} }

func newCallers(log *slog.Logger) *callers {
	return &callers{log: log, open: map[admittedAs]map[*carrier]struct{}{}, requests: map[*Admission]struct{}{}}
}

func (c *callers) authorize(caller Identity) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.authorizeLocked(admittedAs{caller: caller})
}

func (c *callers) authorizeLocked(as admittedAs) error {
	if c.ended != nil || as.perRequest {
		return c.ended
	}
	return c.policy.authorize(as.caller)
}

// admit authorizes conn's peer, and holds conn until it is released.
func (c *callers) admit(conn *carrier) error {
	as := conn.admittedAs()
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.authorizeLocked(as); err != nil {
		return err
	}
	if c.open[as] == nil {
		c.open[as] = map[*carrier]struct{}{}
	}
	c.open[as][conn] = struct{}{}
	return nil
}

func (c *callers) release(conn *carrier) {
	as := conn.admittedAs()
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.open[as], conn)
	if len(c.open[as]) == 0 {
		delete(c.open, as)
	}
}

// setPolicy replaces the policy, and cuts the connections that it no longer allows.
func (c *callers) setPolicy(p policy) {
	c.mu.Lock()
	c.policy = p
	denied := c.takeDeniedLocked()
	c.revokeRequestsLocked()
	c.mu.Unlock()
	for _, group := range denied {
		group.cut()
		c.log.Info("cut open connections", "count", len(group.conns), "reason", group.reason)
	}
}

// end cuts every connection and admits no more: the policy is no longer kept current.
func (c *callers) end(reason error) {
	c.mu.Lock()
	c.ended = reason
	denied := c.takeDeniedLocked()
	c.revokeRequestsLocked()
	c.mu.Unlock()
	for _, group := range denied {
		group.cut()
	}
}

// deniedCaller is the connections of one caller that is no longer allowed.
type deniedCaller struct {
	conns  map[*carrier]struct{}
	reason error
}

func (d deniedCaller) cut() {
	for conn := range d.conns {
		conn.cut(d.reason)
	}
}

func (c *callers) takeDeniedLocked() []deniedCaller {
	var denied []deniedCaller
	for caller, conns := range c.open {
		if err := c.authorizeLocked(caller); err != nil {
			denied = append(denied, deniedCaller{conns: conns, reason: err})
			delete(c.open, caller)
		}
	}
	return denied
}
