package config

import (
	"reflect"
	"slices"
)

// NeedsRestart returns the top-level keys that differ in next, but that a
// running agent cannot take on.
func (c *Config) NeedsRestart(next *Config) []string {
	before, after := c.fixedPart(), next.fixedPart()
	var keys []string
	for _, field := range reflect.VisibleFields(before.Type()) {
		key := field.Tag.Get("key")
		if key != "" && key != "-" && !reflect.DeepEqual(before.FieldByIndex(field.Index).Interface(), after.FieldByIndex(field.Index).Interface()) {
			keys = append(keys, key)
		}
	}
	return keys
}

// fixedPart returns a copy without the settings that a reload applies.
// Services, checks and watches have no key of their own, so they never count.
func (c *Config) fixedPart() reflect.Value {
	fixed := *c
	fixed.LogLevel = ""
	fixed.TLS = TLS{}
	fixed.ACL.Tokens = Tokens{}
	fixed.Telemetry.PrefixFilter = nil
	fixed.JoinToken = "" // it is spent, and may be removed
	return reflect.ValueOf(fixed)
}

// TLSFiles returns the certificate files and directories that the agent reads.
func (c *Config) TLSFiles() []string {
	paths := []string{""}
	for _, p := range c.TLS.protocols() {
		paths = append(paths, p.CAFile, p.CAPath, p.CertFile, p.KeyFile)
	}
	slices.Sort(paths)
	return slices.Compact(paths)[1:]
}
