// Package check runs health checks: it probes a target on a schedule and turns
// what it sees into results. It holds no registrations and knows no catalog.
package check

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"time"

	"github.com/legate-mesh/legate/internal/model"
)

const (
	defaultTimeout        = 10 * time.Second
	defaultProgramTimeout = 30 * time.Second

	// userAgent is Consul's, because targets filter their access logs on it.
	userAgent = "Consul Health Check"
)

// Result is what a check found.
type Result struct {
	Status model.Status
	Output string `json:",omitempty"`
}

func passing(format string, args ...any) Result {
	return Result{model.Passing, fmt.Sprintf(format, args...)}
}

func critical(format string, args ...any) Result {
	return Result{model.Critical, fmt.Sprintf(format, args...)}
}

// Settings are an agent's, and apply to all its checks.
type Settings struct {
	// MaxOutput bounds a result's output in bytes; model.MaxCheckOutput if unset.
	MaxOutput int
	// TLS returns the agent's own CAs and client certificate. If it is nil or
	// returns nil, targets are verified against the system's roots.
	TLS func() *tls.Config
	// DockerHost is the daemon's address, as in DOCKER_HOST; the usual socket if unset.
	DockerHost string
	// ScriptDir and ScriptEnv are a script's directory and environment; this process's if unset.
	ScriptDir string
	ScriptEnv []string
}

// OutputLimit returns how many bytes of output def keeps. A check may lower
// the agent's limit, but not raise it.
func (s Settings) OutputLimit(def *model.CheckDefinition) int {
	limit := cmp.Or(s.MaxOutput, model.MaxCheckOutput)
	return min(limit, cmp.Or(def.OutputMaxSize, limit))
}

// tlsConfig leaves ServerName empty unless the check sets one, so that each
// dialer verifies the host that it dials.
func (s Settings) tlsConfig(def *model.CheckDefinition) *tls.Config {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if s.TLS != nil {
		if agents := s.TLS(); agents != nil {
			config = agents.Clone()
		}
	}
	config.ServerName, config.InsecureSkipVerify, config.NextProtos = def.TLSServerName, def.TLSSkipVerify, nil
	return config
}

// A prober looks at one type of target, and gives up when ctx ends. An error
// means that it got no verdict.
type prober func(ctx context.Context, def *model.CheckDefinition, settings Settings) (Result, error)

var probers = map[string]prober{
	model.CheckHTTP:   probeHTTP,
	model.CheckTCP:    probeTCP,
	model.CheckUDP:    probeUDP,
	model.CheckGRPC:   probeGRPC,
	model.CheckH2Ping: probeH2Ping,
	model.CheckScript: probeScript,
	model.CheckDocker: probeDocker,
}

// Probe runs a valid check once, within its timeout. TTL and alias checks have
// nothing to probe.
func Probe(ctx context.Context, def *model.CheckDefinition, settings Settings) Result {
	probe := probers[def.Type()]
	if probe == nil {
		return critical("A check of type %q cannot be probed", def.Type())
	}
	timeout := cmp.Or(time.Duration(def.Timeout), defaultTimeout)
	if def.RunsProgram() {
		timeout = cmp.Or(time.Duration(def.Timeout), defaultProgramTimeout)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	result, err := probe(ctx, def, settings)
	switch {
	case err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded):
		result = critical("Timed out (%s) running check: %v", timeout, err)
	case err != nil:
		result = critical("%v", err)
	}
	result.Output = Clip(result.Output, settings.OutputLimit(def))
	return result
}
