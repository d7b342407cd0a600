package connect

import (
	"log/slog"
	"sync"
)

// callers is the policy together with the open connections that it admitted.
// One lock covers both, so that no connection slips in between a change of
// policy and the sweep that follows it.
type callers struct {
	log *slog.Logger

	mu     sync.Mutex
	policy policy
	open   map[Identity]map[*carrier]struct{}
	ended  error
}

func newCallers(log *slog.Logger) *callers {
	return &callers{log: log, open: map[Identity]map[*carrier]struct{}{}}
}

func (c *callers) authorize(caller Identity) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.authorizeLocked(caller)
}

func (c *callers) authorizeLocked(caller Identity) error {
	if c.ended != nil {
		return c.ended
	}
	return c.policy.authorize(caller)
}

// admit authorizes conn's peer, and holds conn until it is released.
func (c *callers) admit(conn *carrier) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.authorizeLocked(conn.peer); err != nil {
		return err
	}
	if c.open[conn.peer] == nil {
		c.open[conn.peer] = map[*carrier]struct{}{}
	}
	c.open[conn.peer][conn] = struct{}{}
	return nil
}

func (c *callers) release(conn *carrier) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.open[conn.peer], conn)
	if len(c.open[conn.peer]) == 0 {
		delete(c.open, conn.peer)
	}
}

// setPolicy replaces the policy, and cuts the connections that it no longer allows.
func (c *callers) setPolicy(p policy) {
	c.mu.Lock()
	c.policy = p
	denied := c.takeDeniedLocked()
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
