// Package thisnode reads the services and checks of the agent that got the
// request, as the caller's token may see them. Changes go to package local
// itself, which authorizes each against what it replaces.
package thisnode

import (
	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/local"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/state"
)

// Reader reads one agent's services and checks.
type Reader struct {
	Local      *local.State
	Datacenter string
	Address    string // the node's
	Tokens     ops.Tokens
	// Defaults has the central settings of proxies. If it is nil, none are merged.
	Defaults state.Source
}

// Services returns the services that the caller may read.
func (r *Reader) Services(rights *ops.Rights) []*model.Service {
	return ops.Keep(r.Local.Services(), func(s *model.Service) bool { return rights.Keeps(acl.Service.Read(s.Service)) })
}

// Checks returns the checks that the caller may read.
func (r *Reader) Checks(rights *ops.Rights) []*model.Check {
	return readable(rights, r.Local.Checks())
}

func readable(rights *ops.Rights, checks []*model.Check) []*model.Check {
	return ops.Keep(checks, func(c *model.Check) bool {
		if c.ServiceID == "" {
			return rights.Keeps(acl.Node.Read(c.Node))
		}
		return rights.Keeps(acl.Service.Read(c.ServiceName))
	})
}

// Health is a local service's health.
type Health struct {
	// Status counts every check, also those of the node that the caller may not read.
	Status  model.Status
	Service *model.Service
	Checks  []*model.Check
}

// HealthByID returns the health of the service with that ID, if there is one.
func (r *Reader) HealthByID(rights *ops.Rights, id string) ([]Health, error) {
	return summarize(rights, r.Local.HealthByID(id))
}

// HealthByName returns the health of each service with that name.
func (r *Reader) HealthByName(rights *ops.Rights, name string) ([]Health, error) {
	if err := rights.Require(acl.Service.Read(name)); err != nil {
		return nil, err
	}
	return summarize(rights, r.Local.HealthByName(name))
}

func summarize(rights *ops.Rights, found []local.Health) ([]Health, error) {
	summaries := make([]Health, len(found))
	for i, h := range found {
		if err := rights.Require(acl.Service.Read(h.Service.Service)); err != nil {
			return nil, err
		}
		summaries[i] = Health{Status: model.WorstStatus(h.Checks), Service: h.Service, Checks: readable(rights, h.Checks)}
	}
	return summaries, nil
}
