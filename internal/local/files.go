package local

import (
	"context"
	"fmt"

	"github.com/legate-mesh/legate/internal/model"
)

// Files holds the services and checks of the config files, which are valid.
type Files struct {
	Services []model.ServiceDefinition
	Checks   []model.CheckDefinition
}

// Reload makes files the definitions that come from config files: all of them,
// or on an error none. A file's definition replaces one with its ID from the
// API. What did not change is left alone, and checks keep their status.
func (s *State) Reload(ctx context.Context, files Files) error {
	return s.change(ctx, func(d *draft) error { return s.config.load(d, files) })
}

func (c *Config) load(d *draft, files Files) error {
	// What has gone from the files goes first, and frees its sidecar's port.
	wanted := make(map[string]bool)
	for i := range files.Services {
		def := &files.Services[i]
		wanted[def.ServiceID()] = true
		if def.HasSidecar() {
			wanted[def.ServiceID()+model.SidecarSuffix] = true
		}
	}
	for _, entry := range d.services.Values() {
		if entry.Origin == fromFile && !wanted[entry.Written.ID] {
			d.removeService(entry.Written.ID)
		}
	}

	checks, err := c.loadServices(d, files.Services)
	if err != nil {
		return err
	}
	return c.loadChecks(d, append(checks, files.Checks...))
}

// loadServices returns the checks of the services that it registered.
func (c *Config) loadServices(d *draft, defs []model.ServiceDefinition) (checks []model.CheckDefinition, err error) {
	// Sidecars that need a port come last, so that none is given a port that a file names.
	for _, needsPort := range []bool{false, true} {
		for i := range defs {
			if defs[i].SidecarNeedsPort() != needsPort {
				continue
			}
			services, err := c.expand(&d.registry, &defs[i])
			if err != nil {
				return nil, fmt.Errorf("service %q: %w", defs[i].ServiceID(), err)
			}
			for position, service := range services {
				entry := newServiceEntry(service, fromFile, service.Token, position > 0)
				if !entry.sameDefinition(d.service(entry.Written.ID)) {
					d.putService(entry)
				}
				checks = append(checks, service.AllChecks()...)
			}
		}
	}
	return checks, nil
}

func (e *serviceEntry) sameDefinition(old *serviceEntry) bool {
	return old != nil && old.Origin == e.Origin && old.Token == e.Token && old.Sidecar == e.Sidecar && old.Written.SameAs(e.Written)
}

func (c *Config) loadChecks(d *draft, defs []model.CheckDefinition) error {
	wanted := make(map[string]bool, len(defs))
	for _, def := range defs {
		if def.RunsProgram() && !c.allowsPrograms(fromFile) {
			return model.Invalid("check %q: Scripts are disabled on this agent; to enable, configure 'enable_script_checks' or 'enable_local_script_checks' to true", def.CheckID())
		}
		if def.ServiceID != "" && d.service(def.ServiceID) == nil {
			return model.Invalid("check %q: ServiceID %q does not exist: define that service, or remove service_id", def.CheckID(), def.ServiceID)
		}
		d.putCheck(newCheckEntry(def, fromFile))
		wanted[def.CheckID()] = true
	}
	for _, entry := range d.checks.Values() {
		if entry.Origin == fromFile && !wanted[entry.id()] {
			d.removeCheck(entry.id())
		}
	}
	return nil
}
