package local

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/legate-mesh/legate/internal/check"
	"github.com/legate-mesh/legate/internal/datadir"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
)

// Config is what a State needs from its agent.
type Config struct {
	Node    string
	Dir     *datadir.Dir
	Catalog Catalog
	// Source tells of changes that others make to this node, and of the nodes that alias checks mirror.
	Source state.Source
	Tokens Tokens
	Logger *slog.Logger

	// SidecarMinPort and SidecarMaxPort bound the ports that sidecars are given. Below 1, none are.
	SidecarMinPort, SidecarMaxPort int
	// ExposeMinPort and ExposeMaxPort do the same for checks that go through a proxy.
	ExposeMinPort, ExposeMaxPort int
	// CentralDefaults lets config entries say that a proxy exposes its service's checks.
	CentralDefaults bool

	Checks check.Settings
	// FileScripts and APIScripts allow checks that run a program, from config files and from the API.
	FileScripts, APIScripts bool
	// DiscardOutput keeps no check's output.
	DiscardOutput bool
	// HideAliasedOutput keeps an alias check from quoting a check that its readers may have no right to.
	HideAliasedOutput bool
	// OutputDelay is how long a change of output alone waits before it goes to the catalog.
	OutputDelay time.Duration
	// MinDeregisterAfter is the least DeregisterCriticalServiceAfter that takes effect.
	MinDeregisterAfter time.Duration
}

// Catalog is the leader's side of this node's sync.
type Catalog interface {
	Inventory(context.Context) (model.Inventory, error)
	Sync(context.Context, model.SyncRequest) (model.SyncResponse, error)
}

// Tokens returns the secrets that the agent holds now, and a channel that is closed when they change.
type Tokens func() (AgentTokens, <-chan struct{})

// AgentTokens are the agent's own secrets. An empty one is the anonymous token.
type AgentTokens struct {
	Default string // claims a service from the API whose own token is gone
	Files   string // claims a service from a config file that names no token
	Agent   string // reads the cluster's state, where the node's key may not
}

func (c *Config) allowsPrograms(from origin) bool {
	return c.APIScripts || c.FileScripts && from == fromFile
}

func (c *Config) aliasesAnotherNode(def *model.CheckDefinition) bool {
	return def.AliasNode != "" && !strings.EqualFold(def.AliasNode, c.Node)
}
