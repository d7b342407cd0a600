package entries

import (
	"context"
	"fmt"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/pki"
	"github.com/legate-mesh/legate/internal/state"
)

// Decider says whether one service may connect to another. It works on any agent.
type Decider struct {
	Source state.Source
	// DefaultAllow decides where no intention applies.
	DefaultAllow bool
}

// Verdict is the result of a Check.
type Verdict struct{ Allowed bool }

// Check reads what would happen to a connection between a pair.
func (d Decider) Check(pair Pair) (ops.Read[Verdict], error) {
	if pair.Peer != "" {
		return ops.Read[Verdict]{}, model.Invalid("source cannot be in a peer: Legate has no cluster peering")
	}
	return ops.Read[Verdict]{
		Topic: state.IntentionsToTopic(pair.Destination),
		Fetch: func(view *state.View, rights *ops.Rights) (Verdict, error) {
			if err := rights.Require(acl.Service.Read(pair.Destination)); err != nil {
				return Verdict{}, err
			}
			return Verdict{view.IntentionRule(pair.Source, pair.Destination).AllowsConnection(d.DefaultAllow)}, nil
		},
	}, nil
}

// Authorize decides on a connection that a service has accepted, whose client
// certificate it has already verified.
func (d Decider) Authorize(ctx context.Context, caller ops.Caller, params api.AgentAuthorizeParams) (api.AgentAuthorize, error) {
	if params.Target == "" {
		return api.AgentAuthorize{}, model.Invalid("Target service must be specified")
	}
	client, err := pki.ParseServiceID(params.ClientCertURI)
	if err != nil {
		return api.AgentAuthorize{}, model.Invalid("ClientCertURI not a valid Connect identifier: %w", err)
	}
	if err := caller.Rights.Require(acl.Service.Write(params.Target)); err != nil {
		return api.AgentAuthorize{}, err
	}
	view, err := d.Source.ViewOf(ctx, state.Want{Topic: state.IntentionsToTopic(params.Target), Token: caller.Token})
	if err != nil {
		return api.AgentAuthorize{}, err
	}
	domain, err := view.TrustDomain()
	if err != nil {
		return api.AgentAuthorize{}, err
	}
	if !client.InDomain(domain) {
		return api.AgentAuthorize{Reason: fmt.Sprintf("Identity from an external trust domain: %.200s", client.TrustDomain)}, nil
	}
	rule := view.IntentionRule(client.Service, params.Target)
	return api.AgentAuthorize{Authorized: rule.AllowsConnection(d.DefaultAllow), Reason: rule.Reason()}, nil
}
