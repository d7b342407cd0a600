// Package agenttoken holds the tokens that an agent itself uses: those in its
// configuration, and over them those set through its API.
package agenttoken

import (
	"crypto/subtle"
	"fmt"
	"maps"
	"sync"

	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/datadir"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/watch"
)

// Kind is one use of a token. Its text is its key under acl.tokens, and part of the stored format.
type Kind string

// The uses.
const (
	Default      Kind = "default"                          // for requests that bring no token
	Agent        Kind = "agent"                            // for what the agent does in its own name
	Recovery     Kind = "agent_recovery"                   // manages this agent without the servers
	Registration Kind = "config_file_service_registration" // for services and checks in files
	DNS          Kind = "dns"
	Replication  Kind = "replication" // accepted for Consul's tools; there is nothing to replicate
)

const (
	fileName      = "acl-tokens"
	maxSecretSize = 512
)

// ParseKind reads a kind's name, or one that it had in an older Consul.
func ParseKind(name string) (Kind, error) {
	switch kind := Kind(name); kind {
	case Default, Agent, Recovery, Registration, DNS, Replication:
		return kind, nil
	case "acl_token":
		return Default, nil
	case "acl_agent_token":
		return Agent, nil
	case "agent_master", "acl_agent_master_token":
		return Recovery, nil
	case "acl_replication_token":
		return Replication, nil
	}
	return "", model.NotFound("Token %.64q is unknown: use default, agent, agent_recovery, config_file_service_registration or dns", name)
}

type secrets map[Kind]string

// Store holds an agent's tokens. It is safe for concurrent use.
type Store struct {
	dir     *datadir.Dir // nil without persistence
	current watch.Value[secrets]

	mu         sync.Mutex
	configured secrets
	set        secrets // through the API
}

// Open returns the tokens of settings, and with persistence those that were set before.
func Open(settings config.ACL, dir *datadir.Dir) (*Store, error) {
	s := &Store{configured: fromConfig(settings.Tokens), set: secrets{}}
	if settings.EnableTokenPersistence {
		saved, _, err := datadir.Load[secrets](dir, fileName)
		if err != nil {
			return nil, fmt.Errorf("loading the agent's saved ACL tokens: %w", err)
		}
		s.dir = dir
		maps.Copy(s.set, saved)
	}
	s.publishLocked()
	return s, nil
}

func fromConfig(t config.Tokens) secrets {
	return secrets{
		Default: string(t.Default), Agent: string(t.Agent), Recovery: string(t.AgentRecovery),
		Registration: string(t.ConfigFileRegistration), DNS: string(t.DNS), Replication: string(t.Replication),
	}
}

func (s *Store) publishLocked() {
	next := maps.Clone(s.configured)
	maps.Copy(next, s.set)
	if last, _ := s.current.Get(); !maps.Equal(last, next) {
		s.current.Set(next)
	}
}

// Watch returns the secret to use for kind, and a channel that is closed when
// any token changes. An unset Agent, Registration or DNS token is the Default
// one, and an empty secret is the anonymous token.
func (s *Store) Watch(kind Kind) (string, <-chan struct{}) {
	current, changed := s.current.Get()
	if current[kind] == "" && (kind == Agent || kind == Registration || kind == DNS) {
		kind = Default
	}
	return current[kind], changed
}

// Get is Watch without the channel.
func (s *Store) Get(kind Kind) string {
	secret, _ := s.Watch(kind)
	return secret
}

// Func returns a function that gives the present secret for kind.
func (s *Store) Func(kind Kind) func() string { return func() string { return s.Get(kind) } }

// Is reports, in constant time, whether secret is the token for kind.
func (s *Store) Is(kind Kind, secret string) bool {
	return secret != "" && subtle.ConstantTimeCompare([]byte(secret), []byte(s.Get(kind))) == 1
}

// Set overrides a token. If it cannot be saved, nothing changes.
func (s *Store) Set(kind Kind, secret string) error {
	if len(secret) > maxSecretSize {
		return model.Invalid("the Token is %d bytes, over the fixed limit of %d", len(secret), maxSecretSize)
	}
	for _, c := range []byte(secret) {
		if c < ' ' || c == 0x7f {
			return model.Invalid("the Token holds a line break or another control character: give the secret alone")
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	next := maps.Clone(s.set)
	next[kind] = secret
	if s.dir != nil {
		if err := datadir.Save(s.dir, fileName, next); err != nil {
			return err
		}
	}
	s.set = next
	s.publishLocked()
	return nil
}

// Reload takes the tokens of a configuration that was read again. One that
// changed there replaces an override, unless overrides are persistent.
func (s *Store) Reload(tokens config.Tokens) {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := fromConfig(tokens)
	if s.dir == nil {
		maps.DeleteFunc(s.set, func(kind Kind, _ string) bool { return next[kind] != s.configured[kind] })
	}
	s.configured = next
	s.publishLocked()
}
