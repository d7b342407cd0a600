package local

import (
	"slices"
	"strings"

	"github.com/legate-mesh/legate/internal/model"
)

// The reads return shared values, which the caller must not change, and leave
// it to the caller to hide what its token may not see.

// Services returns the node's services, by ID.
func (s *State) Services() []*model.Service {
	r := s.monitor.current()
	services := make([]*model.Service, 0, r.services.Len())
	for _, entry := range r.services.Scan {
		services = append(services, entry.shown)
	}
	return services
}

// Service returns a service, and a channel that is closed when it is
// registered again or removed. An unknown ID is an error of model.KindNotFound.
func (s *State) Service(id string) (*model.Service, <-chan struct{}, error) {
	entry := s.monitor.current().service(id)
	if entry == nil {
		return nil, nil, model.NotFound("unknown service ID: %s", id)
	}
	return entry.shown, entry.replaced, nil
}

// Checks returns the checks of the node and of its services, by ID.
func (s *State) Checks() []*model.Check {
	m := s.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	checks := make([]*model.Check, 0, len(m.checks))
	for _, entry := range m.registry.checks.Scan {
		checks = append(checks, m.describeLocked(entry))
	}
	return checks
}

// Health is a service with the checks that decide its health: the node's first, then its own.
type Health struct {
	Service *model.Service
	Checks  []*model.Check
}

// HealthByID returns the health of the service with that ID, if there is one.
func (s *State) HealthByID(id string) []Health {
	m := s.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	if entry := m.registry.service(id); entry != nil {
		return []Health{m.healthLocked(entry)}
	}
	return nil
}

// HealthByName returns the health of each service with that name, in any letter case.
func (s *State) HealthByName(name string) []Health {
	m := s.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	var found []Health
	for _, entry := range m.registry.services.Scan {
		if strings.EqualFold(entry.shown.Service, name) {
			found = append(found, m.healthLocked(entry))
		}
	}
	return found
}

func (m *monitor) healthLocked(service *serviceEntry) Health {
	health := Health{Service: service.shown, Checks: []*model.Check{}}
	for _, entry := range slices.AppendSeq(slices.Collect(m.registry.checksOf("")), m.registry.checksOf(service.shown.ID)) {
		health.Checks = append(health.Checks, m.describeLocked(entry))
	}
	return health
}

// describeLocked returns a check of the registry in force, as the catalog shows it.
func (m *monitor) describeLocked(entry *checkEntry) *model.Check {
	c := entry.Definition.Check()
	result := m.checks[entry.id()].result
	c.Node, c.Type, c.Status, c.Output = m.config.Node, entry.checkType(), result.Status, result.Output
	c.ExposedPort = m.exposure.checks[entry.id()].path.ListenerPort
	if c.Type == model.CheckMaintenance {
		c.Interval = ""
	}
	if service := m.registry.service(c.ServiceID); service != nil {
		c.ServiceName, c.ServiceTags = service.shown.Service, service.shown.Tags
	}
	return c
}
