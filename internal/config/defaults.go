package config

import (
	"time"

	"github.com/legate-mesh/legate/internal/model"
)

const portOff = -1

// defaults returns the settings that hold before any source is read. Those that
// depend on other settings are filled in by complete.
func defaults() *Config {
	return &Config{
		Datacenter: "dc1",
		Performance: Performance{
			RaftMultiplier: 1,
			RPCHoldTimeout: model.DefaultHoldTime,
		},
		Autopilot: Autopilot{
			CleanupDeadServers:      true,
			LastContactThreshold:    200 * time.Millisecond,
			MaxTrailingLogs:         250,
			ServerStabilizationTime: 10 * time.Second,
		},
		Snapshot:         SnapshotSchedule{Retain: 30},
		RetryInterval:    30 * time.Second,
		ReconnectTimeout: 72 * time.Hour,
		BindAddr:         "0.0.0.0",
		ClientAddr:       "127.0.0.1",
		Ports: Ports{
			DNS: 8600, HTTP: 8500, HTTPS: portOff, GRPC: portOff, GRPCTLS: portOff,
			SerfLAN: 8301, SerfWAN: 8302, Server: 8300,
			SidecarMinPort: 21000, SidecarMaxPort: 21255,
			ExposeMinPort: 21500, ExposeMaxPort: 21755,
		},
		HTTP: HTTP{UseCache: true, ReadHeaderTimeout: model.HandshakeTimeout, IdleTimeout: 5 * time.Minute},
		UI:   UI{ContentPath: "/ui/"},
		Limits: Limits{
			HTTPSHandshakeTimeout: model.HandshakeTimeout,
			RPCHandshakeTimeout:   model.HandshakeTimeout,
			KVMaxValueSize:        model.MaxKVValueSize,
			TxnMaxReqLen:          model.MaxRequestBody,
			RestoreMaxSize:        model.MaxRestoreSize,
		},
		DefaultQueryTime: model.DefaultBlockTime,
		MaxQueryTime:     model.MaxBlockTime,
		SessionTTLMin:    10 * time.Second,
		Domain:           "consul.",
		DNS: DNS{
			AllowStale:       true,
			MaxStale:         87600 * time.Hour,
			RecursorStrategy: "sequential",
			RecursorTimeout:  2 * time.Second,
			UDPAnswerLimit:   3,
			NodeMetaTXT:      true,
			SOA:              SOA{Refresh: 3600, Retry: 600, Expire: 86400},
		},
		ACL:                        ACL{DefaultPolicy: "allow", DownPolicy: "extend-cache"},
		Connect:                    Connect{Enabled: true},
		TLS:                        TLS{Defaults: TLSProtocol{MinVersion: "TLSv1_2"}},
		EnableCentralServiceConfig: true,
		CheckOutputMaxSize:         model.MaxCheckOutput,
		CheckUpdateInterval:        5 * time.Minute,
		CheckDeregisterIntervalMin: time.Minute,
		Log:                        Log{LogLevel: "info", LogRotateDuration: 24 * time.Hour, SyslogFacility: "LOCAL0"},
		Telemetry:                  Telemetry{MetricsPrefix: "consul", FilterDefault: true},
	}
}

// devDefaults returns the defaults of -dev: one server on loopback, in memory.
func devDefaults() *Config {
	c := defaults()
	c.Dev = true
	c.Server = true
	c.BindAddr = "127.0.0.1"
	c.EnableDebug = true
	c.UI.Enabled = true
	c.Ports.GRPC = 8502
	return c
}
