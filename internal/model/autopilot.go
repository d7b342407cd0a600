package model

import "time"

// AutopilotConfig says when the leader promotes and removes servers.
type AutopilotConfig struct {
	CleanupDeadServers      bool     `cbor:"1,keyasint,omitempty"`
	LastContactThreshold    Duration `cbor:"2,keyasint,omitempty"`
	MaxTrailingLogs         uint64   `cbor:"3,keyasint,omitempty"`
	MinQuorum               uint     `cbor:"4,keyasint,omitempty"`
	ServerStabilizationTime Duration `cbor:"5,keyasint,omitempty"`

	// These belong to Consul Enterprise. They are stored, and have no effect.
	RedundancyZoneTag       string `cbor:"6,keyasint,omitempty"`
	DisableUpgradeMigration bool   `cbor:"7,keyasint,omitempty"`
	UpgradeVersionTag       string `cbor:"8,keyasint,omitempty"`

	Indexes
}

// DefaultAutopilotConfig returns Consul's defaults.
func DefaultAutopilotConfig() AutopilotConfig {
	return AutopilotConfig{
		CleanupDeadServers:      true,
		LastContactThreshold:    Duration(200 * time.Millisecond),
		MaxTrailingLogs:         250,
		ServerStabilizationTime: Duration(10 * time.Second),
	}
}

// Validate names the field that is out of range.
func (c *AutopilotConfig) Validate() error {
	switch {
	case c.LastContactThreshold < 0:
		return Invalid("LastContactThreshold is %s, and cannot be negative", c.LastContactThreshold)
	case c.ServerStabilizationTime < 0:
		return Invalid("ServerStabilizationTime is %s, and cannot be negative", c.ServerStabilizationTime)
	}
	return nil
}
