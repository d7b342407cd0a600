package agent

import (
	"context"
	"os"

	"github.com/legate-mesh/legate/internal/agenttoken"
	"github.com/legate-mesh/legate/internal/check"
	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/httpapi"
	"github.com/legate-mesh/legate/internal/local"
	"github.com/legate-mesh/legate/internal/ops/nodesync"
	"github.com/legate-mesh/legate/internal/ops/thisnode"
	"github.com/legate-mesh/legate/internal/telemetry"
)

type localParts struct {
	local    *local.State
	thisNode *thisnode.Reader
}

func (w *wiring) wireLocal(context.Context) error {
	cfg, logger := w.Config, telemetry.Named(w.Logger, "local")
	if cfg.Server {
		(&nodesync.Server{Store: w.store, Log: w.log, Tokens: w.tokens}).Handle(w.calls)
	}
	checks := check.Settings{MaxOutput: cfg.CheckOutputMaxSize, DockerHost: os.Getenv("DOCKER_HOST")}
	if cfg.EnableAgentTLSForChecks {
		checks.TLS = w.tls.Cluster.Client
	}
	node, err := local.Open(local.Config{
		Node: cfg.NodeName, Dir: w.dir, Catalog: nodesync.Client{Calls: w.calls}, Source: w.source,
		Tokens: localTokens(w.ownTokens), Logger: logger,
		SidecarMinPort: cfg.Ports.SidecarMinPort, SidecarMaxPort: cfg.Ports.SidecarMaxPort,
		ExposeMinPort: cfg.Ports.ExposeMinPort, ExposeMaxPort: cfg.Ports.ExposeMaxPort, CentralDefaults: cfg.EnableCentralServiceConfig,
		Checks: checks, FileScripts: cfg.EnableLocalScriptChecks, APIScripts: cfg.EnableScriptChecks,
		DiscardOutput: cfg.DiscardCheckOutput, HideAliasedOutput: cfg.ACL.Enabled,
		OutputDelay: cfg.CheckUpdateInterval, MinDeregisterAfter: cfg.CheckDeregisterIntervalMin,
	}, local.Files{Services: cfg.Services, Checks: cfg.Checks})
	if err != nil {
		return err
	}
	w.onClose(func() {
		if err := node.Close(); err != nil {
			logger.Error("the checks' last results were not saved", "error", err)
		}
	})
	w.run("local", func(ctx context.Context) error {
		node.Run(ctx)
		return nil
	})
	w.onReload(func(next *config.Config) error {
		return node.Reload(context.Background(), local.Files{Services: next.Services, Checks: next.Checks})
	})

	w.local, w.thisNode = node, &thisnode.Reader{Local: node, Datacenter: cfg.Datacenter, Address: cfg.Network.Advertise.String(), Tokens: w.tokens}
	if cfg.EnableCentralServiceConfig {
		w.thisNode.Defaults = w.source
	}
	w.addRoutes(httpapi.RegistrationRoutes(node))
	w.addRoutes(httpapi.LocalServiceRoutes(w.thisNode))
	return nil
}

func localTokens(store *agenttoken.Store) local.Tokens {
	return func() (local.AgentTokens, <-chan struct{}) {
		// The channel is taken first, so a change between these reads is not missed.
		agent, changed := store.Watch(agenttoken.Agent)
		return local.AgentTokens{Agent: agent, Default: store.Get(agenttoken.Default), Files: store.Get(agenttoken.Registration)}, changed
	}
}
