// Package leaf holds the certificates that an agent has had signed, with the
// private keys that it made for them.
//
// Nothing here runs in the background or keeps a token. A certificate is renewed
// by whoever asks for it when it is due, with that caller's own credential, so
// renewal stops when the last holder goes.
package leaf

import (
	"context"
	"crypto/x509"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/pki"
)

// SignFunc has the leader sign a PKIX public key.
type SignFunc func(ctx context.Context, publicKey []byte) (model.SignedLeaf, error)

// Leaf is a certificate with its private key. It never changes.
type Leaf struct {
	model.SignedLeaf
	PrivateKeyPEM string
	// Index is higher than that of each earlier leaf of this agent. It comes from
	// the clock, so that this also holds for a proxy that outlives the agent.
	Index uint64

	renewAt  time.Time
	place    float64 // in [0, 1): its turn among all the leaves that move to a new root
	replaced chan struct{}
}

// Replaced returns a channel that is closed when the cache has a newer leaf.
func (l *Leaf) Replaced() <-chan struct{} { return l.replaced }

// Roots is the trusted roots at an index.
type Roots struct {
	model.CARoots
	Index uint64
	Floor uint64 // the index of the last restore, or zero
}

// issue makes a key and has it signed.
func issue(ctx context.Context, sign SignFunc) (*Leaf, error) {
	key, err := pki.NewKey(pki.KeySpec{})
	if err != nil {
		return nil, err
	}
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		return nil, err
	}
	l := &Leaf{place: rand.Float64(), replaced: make(chan struct{})}
	if l.PrivateKeyPEM, err = pki.EncodeKey(key); err != nil {
		return nil, err
	}
	if l.SignedLeaf, err = sign(ctx, public); err != nil {
		return nil, err
	}
	left := time.Until(l.ValidBefore)
	if left <= 0 {
		return nil, model.Unavailable("the leader signed a certificate that expired at %s by this node's clock: check the clocks of both", l.ValidBefore.Format(time.RFC3339))
	}
	// With a third to a half of its life left, a leaf outlasts a long outage.
	l.renewAt = l.ValidBefore.Add(-left/3 - rand.N(left/6+1))
	return l, nil
}

// isAhead reports whether the leaf was signed under roots at least as new as these.
func (l *Leaf) isAhead(roots Roots) bool { return l.RootsIndex >= roots.Index }

// fromActiveRoot reports whether no rotation or restore is known since the leaf was signed.
func (l *Leaf) fromActiveRoot(roots Roots) bool {
	active := roots.Active()
	return l.isAhead(roots) || active != nil && active.ID == l.RootID && l.RootsIndex >= roots.Floor
}

// usable reports whether peers accept the leaf. l may be nil.
func (l *Leaf) usable(roots Roots, now time.Time) bool {
	return l != nil && now.Before(l.ValidBefore) &&
		(l.isAhead(roots) || slices.ContainsFunc(roots.Roots, func(r *model.CARoot) bool { return r.ID == l.RootID }))
}
