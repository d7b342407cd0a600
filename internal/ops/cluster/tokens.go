package cluster

import (
	"context"
	"time"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/link"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/state"
)

// JoinTokens makes and revokes join tokens, on the leader.
type JoinTokens struct {
	Store      *state.Store
	Log        state.Log
	Address    string // this server's cluster address
	ACLEnabled bool
}

// Create makes a token. That takes acl:write, since a server that joins gets
// the whole state, ACL tokens included.
func (j *JoinTokens) Create(ctx context.Context, caller ops.Caller, request model.JoinTokenRequest) (*model.IssuedJoinToken, error) {
	if err := caller.Rights.Require(acl.ACL.Write("")); err != nil {
		return nil, err
	}
	request.Normalize()
	if err := request.Validate(); err != nil {
		return nil, err
	}
	address, err := j.addressOf(request)
	if err != nil {
		return nil, err
	}
	ca := j.Store.View().ClusterCA()
	if ca == nil {
		return nil, model.ErrNoLeader
	}

	now := time.Now().UTC()
	token := link.NewToken(address, link.FingerprintOf(ca), request.Role, request.Node, now.Add(time.Duration(request.TTL)))
	text, err := token.Encode()
	if err != nil {
		return nil, err
	}
	outcome, err := j.Log.Apply(ctx, &state.CreateJoinToken{Token: &model.JoinToken{
		ID: token.ID(), Key: token.Key(), Role: request.Role, Node: request.Node, Uses: request.Uses,
		CreateTime: now, ExpirationTime: token.Expires,
	}})
	if err != nil {
		return nil, err
	}
	return &model.IssuedJoinToken{JoinToken: *outcome.View.JoinToken(token.ID()), Token: text, Address: address.Target, ACLEnabled: j.ACLEnabled}, nil
}

func (j *JoinTokens) addressOf(request model.JoinTokenRequest) (link.Address, error) {
	if request.Address == "" {
		request.Address = j.Address
	}
	address, err := link.ParseAddress(request.Address)
	if err != nil || request.CACert == "" {
		return address, err
	}
	return address.WithCA([]byte(request.CACert))
}

// Revoke stops a token from admitting any more nodes.
func (j *JoinTokens) Revoke(ctx context.Context, caller ops.Caller, id string) error {
	if err := caller.Rights.Require(acl.ACL.Write("")); err != nil {
		return err
	}
	_, err := j.Log.Apply(ctx, &state.RevokeJoinToken{ID: id})
	return err
}

// ListJoinTokens reads the tokens that are not revoked. It shows no secret.
func ListJoinTokens() ops.Read[[]*model.JoinToken] {
	return ops.Read[[]*model.JoinToken]{Topic: state.JoinTokensTopic, Fetch: func(view *state.View, rights *ops.Rights) ([]*model.JoinToken, error) {
		if err := rights.Require(acl.ACL.Read("")); err != nil {
			return nil, err
		}
		return view.JoinTokens(), nil
	}}
}
