package ca

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/pki"
	"github.com/legate-mesh/legate/internal/relay"
	"github.com/legate-mesh/legate/internal/state"
	"github.com/legate-mesh/legate/internal/telemetry"
)

// Signing stores nothing, so both calls may be repeated.
var (
	signService = relay.Call[model.SignRequest, model.SignedLeaf]{Name: "ca.sign", Repeatable: true}
	signAgent   = relay.Call[model.AgentSignRequest, model.SignedLeaf]{Name: "ca.sign-agent", Repeatable: true}
)

var signed = telemetry.NewCounter("mesh.leaves_signed", "Certificates that this server has signed as the leader.")

// admissionTime is how long a request may queue behind the CA's limits.
const admissionTime = time.Second

var errRateLimited = model.NotApplied("Rate limit reached, try again later: raise CSRMaxPerSecond or CSRMaxConcurrent in the CA's configuration")

// signer answers the requests for certificates on the leader.
type signer struct {
	store      *state.Store
	tokens     ops.Tokens
	datacenter string
	allowTLS   bool
	current    atomic.Pointer[signing]
}

// signing is what one version of the CA signs with.
type signing struct {
	index  uint64
	issuer *pki.Issuer
	pace   *rate.Limiter       // nil with no limit
	slots  *semaphore.Weighted // likewise
}

// HandleSigning makes a server sign certificates whenever it leads.
func HandleSigning(calls *relay.Calls, store *state.Store, tokens ops.Tokens, cfg *config.Config) {
	s := &signer{store: store, tokens: tokens, datacenter: cfg.Datacenter, allowTLS: cfg.AutoEncrypt.AllowTLS}
	signService.Handle(calls, s.signService)
	signAgent.Handle(calls, s.signAgent)
}

// signService goes by the token alone: a node's key signs for no service.
func (s *signer) signService(ctx context.Context, _ relay.Origin, request model.SignRequest) (model.SignedLeaf, error) {
	grant, err := s.tokens.Resolve(ctx, request.Token)
	if err != nil {
		return model.SignedLeaf{}, err
	}
	if err := grant.Rights.Require(acl.Service.Write(request.Service)); err != nil {
		return model.SignedLeaf{}, err
	}
	return s.sign(ctx, func(issuer *pki.Issuer) (model.SignedLeaf, error) {
		return issuer.Sign(s.datacenter, request.Service, request.PublicKey, time.Now())
	})
}

func (s *signer) signAgent(ctx context.Context, origin relay.Origin, request model.AgentSignRequest) (model.SignedLeaf, error) {
	if !s.allowTLS {
		return model.SignedLeaf{}, model.Refused("the servers issue no certificates to agents: set auto_encrypt.allow_tls = true on them")
	}
	return s.sign(ctx, func(issuer *pki.Issuer) (model.SignedLeaf, error) {
		return issuer.SignAgent(s.datacenter, origin.Name, request, time.Now())
	})
}

func (s *signer) sign(ctx context.Context, with func(*pki.Issuer) (model.SignedLeaf, error)) (model.SignedLeaf, error) {
	view := s.store.View()
	current, err := s.signingAt(view)
	if err != nil {
		return model.SignedLeaf{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, admissionTime)
	defer cancel()
	if current.pace != nil && current.pace.Wait(ctx) != nil {
		return model.SignedLeaf{}, errRateLimited
	}
	if current.slots != nil {
		if current.slots.Acquire(ctx, 1) != nil {
			return model.SignedLeaf{}, errRateLimited
		}
		defer current.slots.Release(1)
	}
	leaf, err := with(current.issuer)
	if err != nil {
		return leaf, err
	}
	signed.Inc()
	leaf.RootsIndex = view.Index(state.RootsTopic)
	return leaf, nil
}

// signingAt parses the root and its key only when the CA has changed.
func (s *signer) signingAt(view *state.View) (*signing, error) {
	index := view.Index(state.CATopic)
	current := s.current.Load()
	if current != nil && current.index == index {
		return current, nil
	}
	issuer, err := authorityOf(view).Issuer()
	if err != nil {
		return nil, err
	}
	next, settings := &signing{index: index, issuer: issuer}, view.CAPrivate().Settings
	if settings.CSRMaxPerSecond > 0 {
		next.pace = rate.NewLimiter(rate.Limit(settings.CSRMaxPerSecond), 1)
	}
	if settings.CSRMaxConcurrent > 0 {
		next.slots = semaphore.NewWeighted(int64(settings.CSRMaxConcurrent))
	}
	if !s.current.CompareAndSwap(current, next) {
		return s.signingAt(view) // all callers must share one pace
	}
	return next, nil
}
