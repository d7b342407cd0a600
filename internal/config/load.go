package config

import (
	"errors"
	"fmt"
	"slices"

	"github.com/legate-mesh/legate/internal/document"
)

// maxReported bounds the errors, and the warnings, that one Load returns.
const maxReported = 50

// Load reads, completes and validates a configuration. It changes nothing on
// the machine, so `validate`, `agent` and a reload all use it. The error has one
// line for each fault, with its file, line and key.
func Load(sources Sources) (*Config, error) { return load(sources, thisMachine()) }

func load(sources Sources, host machine) (*Config, error) {
	l := &loader{Config: defaults(), host: host, reloading: sources.Reloading}
	if sources.Dev {
		l.Config = devDefaults()
	}
	for _, s := range l.read(sources) {
		l.apply(s)
	}
	// Half-read settings would only add errors that are not real.
	if len(l.errs) == 0 {
		l.complete()
		l.validate()
	}
	if extra := len(l.errs) - maxReported; extra > 0 {
		l.errs = append(l.errs[:maxReported], fmt.Errorf("and %d more errors", extra))
	}
	if len(l.errs) > 0 {
		return nil, errors.Join(l.errs...)
	}
	if extra := len(l.Warnings) - maxReported; extra > 0 {
		l.Warnings = append(l.Warnings[:maxReported], fmt.Sprintf("and %d more warnings", extra))
	}
	return l.Config, nil
}

// loader builds one Config, and remembers where each setting came from.
type loader struct {
	*Config
	host      machine
	reloading bool
	applied   []source // with every key under its current name
	errs      []error

	servicePlaces, checkPlaces, watchPlaces []place // parallel to the Config's lists
	legacyTLS                               bool    // a certificate was given by the top-level keys
}

// place is where a setting was written.
type place struct {
	file string
	line int
	key  string
}

func (p place) errorf(format string, args ...any) error {
	return &document.Error{File: p.file, Line: p.line, Key: p.key, Err: fmt.Errorf(format, args...)}
}

// apply lays one source over the configuration so far.
func (l *loader) apply(s source) {
	s.root = l.modernize(s)
	l.applied = append(l.applied, s)
	decoder := document.Decoder{Weak: true, Append: true, Repeated: func(field document.Field) {
		l.warnAt(place{s.name, field.Line, field.Key}, "set twice; the later value counts")
	}}
	settings := object()
	for _, field := range s.root.Fields {
		if !l.define(s.name, field) {
			settings.Fields = append(settings.Fields, field)
		}
	}
	if decoder.Decode(settings, l.Config) == nil {
		return
	}
	// The decoder stops at its first fault. Key by key, it finds the rest too.
	for _, field := range settings.Fields {
		if err := decoder.Decode(object(field), new(Config)); err != nil {
			l.record(document.InFile(s.name, err))
		}
	}
}

// record keeps an error, unless the same words are there already: one fault in
// a shared setting is met by each of its users.
func (l *loader) record(err error) {
	same := func(other error) bool { return other.Error() == err.Error() }
	if len(l.errs) > maxReported || !slices.ContainsFunc(l.errs, same) {
		l.errs = append(l.errs, err)
	}
}

// find returns the last place that set the dotted key.
func (l *loader) find(key string) (at place, set bool) {
	for _, s := range slices.Backward(l.applied) {
		if fields := lookup(s.root, key); len(fields) > 0 {
			return place{s.name, fields[len(fields)-1].Line, key}, true
		}
	}
	return place{key: key}, false
}

func (l *loader) isSet(key string) bool {
	_, set := l.find(key)
	return set
}

// fail records an error about a key, with the place that set it.
func (l *loader) fail(key, format string, args ...any) {
	at, _ := l.find(key)
	l.failAt(at, format, args...)
}

func (l *loader) failAt(at place, format string, args ...any) {
	l.record(at.errorf(format, args...))
}

// check records err, if there is one, as an error about key.
func (l *loader) check(key string, err error) {
	if err != nil {
		l.fail(key, "%w", err)
	}
}

func (l *loader) warn(key, format string, args ...any) {
	at, _ := l.find(key)
	l.warnAt(at, format, args...)
}

func (l *loader) warnAt(at place, format string, args ...any) {
	// A flag may be repeated.
	if warning := at.errorf(format, args...).Error(); len(l.Warnings) > maxReported || !slices.Contains(l.Warnings, warning) {
		l.Warnings = append(l.Warnings, warning)
	}
}
