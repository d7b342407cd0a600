package config

import (
	"reflect"
	"slices"
)

// Reloaded returns c with the settings of next that a running agent takes on.
func (c *Config) Reloaded(next *Config) *Config {
	merged := *c
	merged.Services, merged.Checks, merged.Watches = next.Services, next.Checks, next.Watches
	merged.BootstrapEntries = next.BootstrapEntries
	merged.LogLevel = next.LogLevel
	merged.NodeMeta = next.NodeMeta
	merged.DNS, merged.Recursors = next.DNS, next.Recursors
	merged.TLS = next.TLS
	merged.AllowForward, merged.Forward = next.AllowForward, next.Forward
	merged.ACL.Tokens = next.ACL.Tokens
	merged.Telemetry.FilterDefault, merged.Telemetry.PrefixFilter = next.Telemetry.FilterDefault, next.Telemetry.PrefixFilter
	merged.JoinToken = next.JoinToken // it is spent, and may be removed
	return &merged
}

// NeedsRestart returns the top-level keys that differ in next, but that a
// running agent cannot take on.
func (c *Config) NeedsRestart(next *Config) []string {
	inForce, wanted := reflect.ValueOf(*c.Reloaded(next)), reflect.ValueOf(*next)
	var keys []string
	for _, field := range reflect.VisibleFields(inForce.Type()) {
		key := field.Tag.Get("key")
		if key != "" && key != "-" && !reflect.DeepEqual(inForce.FieldByIndex(field.Index).Interface(), wanted.FieldByIndex(field.Index).Interface()) {
			keys = append(keys, key)
		}
	}
	return keys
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
