package agent

import (
	"context"
	"net"
	"net/http"

	"github.com/legate-mesh/legate/internal/autopilot"
	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/consensus"
	"github.com/legate-mesh/legate/internal/datadir"
	"github.com/legate-mesh/legate/internal/httpapi"
	"github.com/legate-mesh/legate/internal/leader"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/ops/operator"
	"github.com/legate-mesh/legate/internal/relay"
	"github.com/legate-mesh/legate/internal/state"
)

// steps lists the areas in the order that they are connected, and so started.
func (w *wiring) steps() []func(context.Context) error {
	return []func(context.Context) error{
		w.wireListeners, // first, so that a busy port stops the start before the disk is touched
		w.listenDNS,
		w.listenXDS,
		w.wireClusterPort,
		w.wireDataDir,
		w.wireOwnTokens,
		w.wireNetwork,
		w.wireConsensus,
		w.wireRelay,
		w.wireReplica,
		w.wireACL,
		w.wireMembers,
		w.wireCA,
		w.wireEntries,
		w.wireOperator,
		w.wireLocal,
		w.wireForward,
		w.wireCatalog,
		w.wireDNS,
		w.wireXDS,
		w.wireSelf,
		w.wireExplain,
		w.wireLeader,
		w.wireOverview,
		w.wireHTTP,
		w.serveListeners,
	}
}

// wiring hands what one step made to the later ones. No part keeps it.
// What only servers have is nil on a client.
type wiring struct {
	Options
	agent *Agent

	listenerParts
	memberParts
	aclParts
	caParts
	dnsParts
	localParts
	xdsParts

	dir    *datadir.Dir
	nodeID string
	store  *state.Store // servers

	// From wireNetwork.
	raftNetwork  consensus.Network // servers
	roster       autopilot.Roster  // servers
	dial         relay.Dial
	linkRequests net.Listener // servers: streams that other agents opened

	// From wireConsensus, on servers.
	raft *consensus.Node
	log  state.Log

	// From wireRelay and wireReplica.
	relay        *relay.Relay
	calls        *relay.Calls
	barrier      *relay.Barrier // servers
	source       state.Source
	holdsReplica func() bool // clients

	// From wireACL.
	tokens       ops.Tokens
	defaultToken func() string

	// From wireOperator, on servers.
	operator *operator.Operator

	// Any step may add to these.
	routes    []httpapi.Route
	observers []func(*httpapi.Request, httpapi.Result)
	duties    []leader.Duty

	// From wireHTTP.
	reader  *ops.Reader
	handler http.Handler
}

// run adds a part that works until its context ends. An error from it stops the agent.
func (w *wiring) run(name string, run func(context.Context) error) {
	w.agent.parts = append(w.agent.parts, part{name: name, run: run})
}

// onClose adds a clean-up, which runs once all that was added after it has stopped.
func (w *wiring) onClose(cleanUp func()) {
	w.agent.parts = append(w.agent.parts, part{close: cleanUp})
}

// onReload adds a step to Agent.Reload.
func (w *wiring) onReload(reload func(*config.Config) error) {
	w.agent.reloads = append(w.agent.reloads, reload)
}

func (w *wiring) addRoutes(routes []httpapi.Route) { w.routes = append(w.routes, routes...) }

// cluster returns what a leader's duty works on.
func (w *wiring) cluster() leader.Cluster {
	return leader.Cluster{Store: w.store, Log: w.log, Logger: w.Logger}
}
