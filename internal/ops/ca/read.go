package ca

import (
	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/leaf"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/state"
)

// Roots reads the trusted roots, which anyone may.
func Roots() ops.Read[model.CARoots] {
	return ops.Read[model.CARoots]{Topic: state.RootsTopic, Fetch: func(view *state.View, _ *ops.Rights) (model.CARoots, error) {
		return view.Roots(), view.MeshError()
	}}
}

// Configuration is the CA's settings, which hold no key.
type Configuration struct {
	model.CASettings
	model.Indexes
}

// ReadConfiguration reads the CA's settings. As in Consul, that takes the right to change them.
func ReadConfiguration() ops.Read[Configuration] {
	return ops.Read[Configuration]{Topic: state.CATopic, Fetch: func(view *state.View, rights *ops.Rights) (Configuration, error) {
		if err := rights.Require(acl.Operator.Write("")); err != nil {
			return Configuration{}, err
		}
		private := view.CAPrivate()
		return Configuration{private.Settings, private.Indexes}, view.MeshError()
	}}
}

func rootsOf(view *state.View) leaf.Roots {
	return leaf.Roots{CARoots: view.Roots(), Index: view.Index(state.RootsTopic), Floor: view.Floor()}
}
