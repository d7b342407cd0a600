package config

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/legate-mesh/legate/internal/document"
	"github.com/legate-mesh/legate/internal/entry"
	"github.com/legate-mesh/legate/internal/model"
)

// define reads a top-level field that lists services, checks, watches or
// config entries, and reports whether it was one. Each is decoded apart, so that its errors can
// point at it.
func (l *loader) define(file string, field document.Field) bool {
	switch document.Fold(field.Key) {
	case "service", "services":
		decodeEach(l, file, field, &l.Services, &l.servicePlaces)
	case "check", "checks":
		decodeEach(l, file, field, &l.Checks, &l.checkPlaces)
	case "watches":
		decodeEach(l, file, field, &l.Watches, &l.watchPlaces)
	case "configentries":
		l.defineEntries(file, field)
	default:
		return false
	}
	return true
}

func decodeEach[T model.ServiceDefinition | model.CheckDefinition | Watch](l *loader, file string, field document.Field, list *[]T, places *[]place) {
	for i, node := range field.Value.Elements() {
		if node.Kind == document.Null || node.Kind == document.Object && len(node.Fields) == 0 {
			continue
		}
		at := place{file, node.Line, field.Key}
		if field.Value.Kind == document.List {
			at.key = fmt.Sprintf("%s[%d]", field.Key, i)
		}
		decoder := document.Decoder{Weak: true, Repeated: func(repeat document.Field) {
			l.warnAt(place{file, repeat.Line, at.key + "." + repeat.Key}, "set twice; the later value counts")
		}}
		var definition T
		if err := decoder.Decode(node, &definition); err != nil {
			l.errs = append(l.errs, at.within(err))
			continue
		}
		*list, *places = append(*list, definition), append(*places, at)
	}
}

func (l *loader) defineEntries(file string, field document.Field) {
	var block struct {
		Bootstrap []*document.Node `key:"bootstrap"`
	}
	if err := (document.Decoder{Append: true}).Decode(field.Value, &block); err != nil {
		l.errs = append(l.errs, place{file, field.Line, field.Key}.within(err))
		return
	}
	for i, node := range block.Bootstrap {
		decoded, err := entry.Decode(node)
		if err != nil {
			l.errs = append(l.errs, place{file, node.Line, fmt.Sprintf("%s.bootstrap[%d]", field.Key, i)}.within(err))
			continue
		}
		l.BootstrapEntries = append(l.BootstrapEntries, decoded)
	}
}

// within returns an error from decoding the value at p, with its whole key.
func (p place) within(err error) error {
	inner, ok := errors.AsType[*document.Error](err)
	if !ok {
		return p.errorf("%w", err)
	}
	p.line = inner.Line
	if inner.Key != "" {
		p.key += "." + inner.Key
	}
	return p.errorf("%w", inner.Err)
}

const scriptsOff = "Scripts are disabled on this agent; to enable, configure 'enable_local_script_checks' to true"

func (l *loader) validateDefinitions() {
	services := map[string]place{}
	for i := range l.Services {
		service, at := &l.Services[i], l.servicePlaces[i]
		if err := cmp.Or(service.Validate(), requireUnits(service.AllChecks()...)); err != nil {
			l.failAt(at, "%w", err)
		} else if service.RunsProgram() && !l.EnableLocalScriptChecks {
			l.failAt(at, scriptsOff)
		}
		l.warnIfReplaced(services, service.ServiceID(), at)
		if service.HasSidecar() {
			services[service.ServiceID()+model.SidecarSuffix] = at
		}
	}
	// An agent that has run may hold services that came through the API.
	onlyFiles := !l.reloading && !l.hasRunBefore()
	checks := map[string]place{}
	for i := range l.Checks {
		check, at := &l.Checks[i], l.checkPlaces[i]
		if err := cmp.Or(check.Validate(), requireUnits(*check)); err != nil {
			l.failAt(at, "%w", err)
		} else if check.RunsProgram() && !l.EnableLocalScriptChecks {
			l.failAt(at, scriptsOff)
		}
		if _, defined := services[check.ServiceID]; check.ServiceID != "" && !defined && onlyFiles {
			l.failAt(at, "ServiceID %q does not exist: define that service, or remove service_id", check.ServiceID)
		}
		l.warnIfReplaced(checks, check.CheckID(), at)
	}
	for i := range l.Watches {
		if err := errors.Join(l.Watches[i].ValidateQuery(), l.Watches[i].validateHandler()); err != nil {
			l.failAt(l.watchPlaces[i], "%w", err)
		}
	}
}

// requireUnits catches ttl = 30. The API reads a bare number as nanoseconds, which no file means.
func requireUnits(checks ...model.CheckDefinition) error {
	for _, check := range checks {
		for _, setting := range []struct {
			key   string
			value model.Duration
		}{
			{"ttl", check.TTL}, {"interval", check.Interval}, {"timeout", check.Timeout},
			{"deregister_critical_service_after", check.DeregisterCriticalServiceAfter},
		} {
			if setting.value > 0 && time.Duration(setting.value) < time.Millisecond {
				return fmt.Errorf(`check %q: %s is %s: write it with a unit, such as "10s"`, check.CheckID(), setting.key, setting.value)
			}
		}
	}
	return nil
}

func (l *loader) warnIfReplaced(seen map[string]place, id string, at place) {
	if earlier, ok := seen[id]; ok {
		l.warnAt(at, "replaces the one with the same ID %q at %s:%d; give each its own id to keep both", id, earlier.file, earlier.line)
	}
	seen[id] = at
}
