package entries

import (
	"strings"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/chain"
	"github.com/legate-mesh/legate/internal/entry"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/state"
)

// Chain reads a service's discovery chain, as callers in a datacenter see it.
func Chain(service, datacenter string, overrides chain.Overrides) (read ops.Read[*chain.Chain], err error) {
	overrides.OverrideProtocol = strings.ToLower(overrides.OverrideProtocol)
	if protocol := overrides.OverrideProtocol; protocol != "" && protocol != chain.TCP && !chain.IsHTTP(protocol) {
		return read, model.Invalid("OverrideProtocol %.80q is unknown: use tcp, http, http2 or grpc", protocol)
	}
	if err := entry.CheckMeshGateway("OverrideMeshGateway", overrides.OverrideMeshGateway); err != nil {
		return read, model.Invalid("%w", err)
	}
	read.Topic = state.ChainTopic(service)
	read.Fetch = func(view *state.View, rights *ops.Rights) (*chain.Chain, error) {
		if err := rights.Require(acl.Service.Read(service)); err != nil {
			return nil, err
		}
		domain, err := view.TrustDomain()
		if err != nil {
			return nil, err
		}
		return chain.Compile(view, chain.Request{Service: service, Datacenter: datacenter, TrustDomain: domain, Overrides: overrides})
	}
	return read, nil
}
