package token

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/google/uuid"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/leader"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/state"
)

var errLeaseEnding = model.NotApplied("the lease ran out a moment ago: ask for the token again")

// LeaseDuty returns the leader's duty that ends the leases which nobody renews.
func (m *Manager) LeaseDuty() leader.Duty { return m.leases.Duty() }

// Lease makes a token with one service's identity, for a caller who has those
// rights itself. The token never has a right that the caller's lacks, and ends
// with it or when it is not renewed.
func (m *Manager) Lease(ctx context.Context, caller ops.Caller, request model.TokenLeaseRequest) (*model.Token, error) {
	if err := request.Validate(); err != nil {
		return nil, err
	}
	if err := caller.Rights.Require(acl.ToActAs(request.Service)...); err != nil {
		return nil, err
	}
	accessor := leasedID(caller, request, "accessor")
	outcome, err := m.log.Apply(ctx, &state.LeaseToken{Token: &model.Token{
		AccessorID: accessor, SecretID: leasedID(caller, request, "secret"), Parent: caller.Rights.Accessor(),
		Description: cmp.Or(request.Description, "leased for the service "+request.Service),
		Grants:      model.Grants{ServiceIdentities: []model.ServiceIdentity{{ServiceName: request.Service}}},
	}})
	if err != nil {
		return nil, err
	}
	token := outcome.View.Token(accessor)
	if token == nil || !m.leases.Renew(token) {
		return nil, errLeaseEnding
	}
	return token, nil
}

// leasedID lets a caller get the same ID again, but not choose it.
func leasedID(caller ops.Caller, request model.TokenLeaseRequest, purpose string) string {
	const customVersion = 8
	seed := fmt.Appendf(nil, "%q %q %q %q", purpose, digestOf(caller.Token), request.Service, strings.ToLower(request.Key))
	return uuid.NewHash(sha256.New(), uuid.Nil, seed, customVersion).String()
}

// RenewLease gives a leased token of the caller's a whole lease from now. It writes nothing.
func (m *Manager) RenewLease(caller ops.Caller, accessor string) error {
	token, err := m.childOf(caller, accessor)
	if err != nil {
		return err
	}
	if token == nil || !m.leases.Renew(token) {
		return model.NotFound("no such leased token: it was deleted, or its lease ran out")
	}
	return nil
}

// EndLease removes a leased token of the caller's, and reports whether it was there.
func (m *Manager) EndLease(ctx context.Context, caller ops.Caller, accessor string) (existed bool, err error) {
	token, err := m.childOf(caller, accessor)
	if token == nil {
		return false, err
	}
	_, err = m.log.Apply(ctx, &state.EndTokenLeases{Accessors: []string{token.AccessorID}})
	return true, err
}

// childOf returns nil if there is no such token, and refuses one that the caller did not make.
func (m *Manager) childOf(caller ops.Caller, accessor string) (*model.Token, error) {
	token := m.live(accessor)
	if token != nil && token.Parent != caller.Rights.Accessor() {
		return nil, model.Denied("Permission denied: only the token that leased a token may renew or end its lease")
	}
	return token, nil
}
