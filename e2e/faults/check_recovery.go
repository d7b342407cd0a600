//go:build linux

package faults

import (
	"fmt"
	"net/http"
	"strings"
)

// recovery checks that the cluster mends by itself once the faults have ended.
type recovery struct{}

func (recovery) start(*round) {}

// plant kills a client, and nothing starts it again.
func (recovery) plant(r *round) { r.Clients[1].Kill() }

func (recovery) verify(r *round) (int, error) {
	if err := r.errands.Wait(); err != nil {
		return 1, err
	}
	return 1, r.eventually(r.whole)
}

// whole requires that every agent takes writes and passes its check, and that every server votes.
func (c *cluster) whole() error {
	for _, a := range c.Agents() {
		if !a.Running() {
			return fmt.Errorf("%s exited by itself", a.Name)
		}
	}
	for _, a := range c.Agents() {
		if _, err := c.ask(a, http.MethodPut, "/v1/kv/recovery", a.Name); err != nil {
			return err
		}
	}
	health, err := c.ask(c.Servers[0], http.MethodGet, "/v1/health/state/passing?filter=CheckID==serfHealth", "")
	if err != nil {
		return err
	}
	for _, a := range c.Agents() {
		if !strings.Contains(health.Body, `"`+a.Name+`"`) {
			return fmt.Errorf("the serfHealth of %s does not pass", a.Name)
		}
	}
	_, err = c.ask(c.Servers[0], http.MethodGet, "/v1/operator/autopilot/health", "", `"FailureTolerance":1`)
	return err
}
