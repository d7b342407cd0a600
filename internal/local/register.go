package local

import (
	"cmp"
	"context"
	"slices"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/check"
	"github.com/legate-mesh/legate/internal/model"
)

// Registration is a service to register, with how to do it.
type Registration struct {
	Definition *model.ServiceDefinition
	// Token is the secret of the caller's token, with which a server admits the service to the catalog.
	Token string
	// ReplaceChecks removes the service's checks that Definition leaves out.
	ReplaceChecks bool
	// Leased removes the service once it has not been renewed for model.LeaseTTL. See RenewLease.
	Leased bool
}

// RegisterService adds or replaces a service with its checks and its sidecar.
// Checks that it had before keep their status.
//
// Like each method that changes what is registered, it returns once the change
// is on disk, and in the catalog unless the servers are away.
func (s *State) RegisterService(ctx context.Context, rights *acl.Authorizer, r Registration) error {
	def := r.Definition
	if err := def.Validate(); err != nil {
		return err
	}
	if def.RunsProgram() && !s.config.allowsPrograms(fromAPI) {
		return errScriptsDisabled
	}
	err := s.change(ctx, func(d *draft) error {
		services, err := s.config.expand(&d.registry, def)
		if err != nil {
			return err
		}
		for i, service := range services {
			entry := newServiceEntry(service, fromAPI, r.Token, i > 0)
			entry.Leased = r.Leased && !entry.Sidecar
			checks := service.AllChecks()
			if err := rights.Require(s.config.toRegister(&d.registry, entry.Written, checks)...); err != nil {
				return err
			}
			d.putService(entry)
			d.putChecksOf(entry, checks, r.ReplaceChecks)
		}
		if r.Leased {
			s.leases.grant(def.ServiceID(), model.LeaseTTL)
		}
		return nil
	})
	if err == nil {
		s.config.Logger.Info("registered a service", "service", def.ServiceID())
	}
	return err
}

var errScriptsDisabled = model.Invalid("Scripts are disabled on this agent from remote calls; to enable, configure 'enable_script_checks' to true")

func newServiceEntry(def *model.ServiceDefinition, from origin, token string, sidecar bool) *serviceEntry {
	service := def.Service()
	return &serviceEntry{Written: service, Origin: from, Token: token, Sidecar: sidecar, shown: service, replaced: make(chan struct{})}
}

func newCheckEntry(def model.CheckDefinition, from origin) *checkEntry {
	def.Token = "" // the node's key reports checks
	// These are how the definition reads back from disk, so that it stays equal to itself.
	if len(def.Header) == 0 {
		def.Header = nil
	}
	if len(def.Args) == 0 {
		def.Args = nil
	}
	return &checkEntry{Definition: def, Origin: from}
}

// putChecksOf adds a service's checks. With replace it removes its others, but
// not maintenance mode, which is an operator's decision and not the workload's.
func (d *draft) putChecksOf(service *serviceEntry, checks []model.CheckDefinition, replace bool) {
	kept := make(map[string]bool, len(checks))
	for _, def := range checks {
		d.putCheck(newCheckEntry(def, service.Origin))
		kept[def.ID] = true
	}
	if replace {
		d.removeChecksOf(service.Written.ID, func(c *checkEntry) bool { return !kept[c.id()] && !model.IsMaintenanceCheck(c.id()) })
	}
}

// expand returns def, and then its sidecar if it has one.
func (c *Config) expand(r *registry, def *model.ServiceDefinition) ([]*model.ServiceDefinition, error) {
	if !def.HasSidecar() {
		return []*model.ServiceDefinition{def}, nil
	}
	var port int
	if def.SidecarNeedsPort() {
		var err error
		if port, err = c.sidecarPort(r, def); err != nil {
			return nil, err
		}
	}
	return []*model.ServiceDefinition{def, def.Sidecar(port)}, nil
}

// sidecarPort returns the port that def's sidecar has, or the first in the range that no service has.
func (c *Config) sidecarPort(r *registry, def *model.ServiceDefinition) (int, error) {
	if old := r.service(def.ServiceID() + model.SidecarSuffix); old != nil && old.Written.Port != 0 {
		return old.Written.Port, nil
	}
	if c.SidecarMinPort < 1 || c.SidecarMaxPort < 1 {
		return 0, model.Invalid("no port provided for sidecar_service and auto-assignment is disabled: set its Port, or ports.sidecar_min_port and ports.sidecar_max_port")
	}
	used := map[int]bool{def.Port: true}
	for _, entry := range r.services.Scan {
		used[entry.Written.Port] = true
		for _, named := range entry.Written.Ports {
			used[named.Port] = true
		}
	}
	for port := c.SidecarMinPort; port <= c.SidecarMaxPort; port++ {
		if !used[port] {
			return port, nil
		}
	}
	return 0, model.Refused("no port provided for sidecar_service and none left in the configured range [%d, %d]: set its Port, or raise ports.sidecar_max_port", c.SidecarMinPort, c.SidecarMaxPort)
}

// DeregisterService removes a service with its checks and its sidecar.
func (s *State) DeregisterService(ctx context.Context, rights *acl.Authorizer, id string) error {
	err := s.change(ctx, func(d *draft) error {
		entry := d.service(id)
		if entry == nil {
			return unknownService(id)
		}
		if err := rights.Require(acl.Service.Write(entry.Written.Service)); err != nil {
			return err
		}
		d.removeWithSidecar(id)
		return nil
	})
	if err == nil {
		s.config.Logger.Info("deregistered a service", "service", id)
	}
	return err
}

func (d *draft) removeWithSidecar(id string) {
	d.removeService(id)
	if sidecar := d.service(id + model.SidecarSuffix); sidecar != nil && sidecar.Sidecar {
		d.removeService(sidecar.Written.ID)
	}
}

// RegisterCheck adds or replaces a check of the node, or of the service that it names.
func (s *State) RegisterCheck(ctx context.Context, rights *acl.Authorizer, def *model.CheckDefinition) error {
	if err := def.Validate(); err != nil {
		return err
	}
	if def.RunsProgram() && !s.config.allowsPrograms(fromAPI) {
		return errScriptsDisabled
	}
	return s.change(ctx, func(d *draft) error {
		if def.ServiceID != "" && d.service(def.ServiceID) == nil {
			return model.NotFound("ServiceID %q does not exist: register the service first", def.ServiceID)
		}
		needed := slices.Concat([]acl.Permission{s.config.toWrite(&d.registry, def.ServiceID)}, s.config.toPutCheck(&d.registry, def))
		if err := rights.Require(needed...); err != nil {
			return err
		}
		d.putCheck(newCheckEntry(*def, fromAPI))
		return nil
	})
}

// DeregisterCheck removes a check.
func (s *State) DeregisterCheck(ctx context.Context, rights *acl.Authorizer, id string) error {
	return s.change(ctx, func(d *draft) error {
		entry := d.check(id)
		if entry == nil {
			return unknownCheck(id)
		}
		if err := rights.Require(s.config.toWrite(&d.registry, entry.Definition.ServiceID)); err != nil {
			return err
		}
		d.removeCheck(id)
		return nil
	})
}

// Maintenance takes a service, or with no ServiceID the whole node, out of use or puts it back.
type Maintenance struct {
	ServiceID string
	Enable    bool
	Reason    string
}

// SetMaintenance adds or removes the critical check that stands for maintenance mode.
func (s *State) SetMaintenance(ctx context.Context, rights *acl.Authorizer, m Maintenance) error {
	def := model.CheckDefinition{ID: model.NodeMaintenanceCheck, Name: "Node Maintenance Mode", ServiceID: m.ServiceID}
	subject := "node"
	if m.ServiceID != "" {
		def.ID, def.Name, subject = model.ServiceMaintenancePrefix+m.ServiceID, "Service Maintenance Mode", "service"
	}
	def.Notes = cmp.Or(check.Clip(m.Reason, model.MaxCheckOutput), "Maintenance mode is enabled for this "+subject+", but no reason was provided. This is a default message.")

	err := s.change(ctx, func(d *draft) error {
		if m.ServiceID != "" && d.service(m.ServiceID) == nil {
			return unknownService(m.ServiceID)
		}
		if err := rights.Require(s.config.toWrite(&d.registry, m.ServiceID)); err != nil {
			return err
		}
		switch {
		case !m.Enable:
			d.removeCheck(def.ID)
		case m.Reason != "" || d.check(def.ID) == nil:
			d.putCheck(newCheckEntry(def, fromAPI))
		}
		return nil
	})
	if err == nil {
		s.config.Logger.Info("set maintenance mode", "check", def.ID, "enabled", m.Enable)
	}
	return err
}

func unknownService(id string) error {
	return model.NotFound("Unknown service ID %q. Ensure that the service ID is passed, not the service name.", id)
}

func unknownCheck(id string) error {
	return model.NotFound("Unknown check ID %q. Ensure that the check ID is passed, not the check name.", id)
}
