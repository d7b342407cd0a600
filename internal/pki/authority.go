package pki

import (
	"cmp"
	"crypto"
	"fmt"
	"slices"
	"time"

	"github.com/legate-mesh/legate/internal/model"
)

// maxRoots bounds the list that every proxy holds.
const maxRoots = 32

// Authority is the mesh's whole CA, as the cluster stores it. Its methods
// return the next version and leave the receiver as it was.
//
// A rotation fails no connection because each direction has a bridge. A peer
// that has only the old root accepts a new leaf through the cross certificate
// that the leaf carries. A peer that has the new list accepts an old leaf
// because the old root stays in the list until its last leaf has expired.
type Authority struct {
	Public  model.CARoots
	Private model.CAPrivate
}

// Configure applies a change. It makes the first root, or rotates to a new one
// when the change asks for another key, kind of key or certificate.
func (a Authority) Configure(change model.CAChange, now time.Time) (Authority, error) {
	change.Normalize()
	if err := CheckChange(change); err != nil {
		return a, err
	}
	a.Public.TrustDomain = cmp.Or(a.Public.TrustDomain, TrustDomain(cmp.Or(change.ClusterID, model.NewID())))
	if change.ClusterID != "" && TrustDomain(change.ClusterID) != a.Public.TrustDomain {
		return a, model.Invalid("ClusterID cannot change: the trust domain is %s for good", a.Public.TrustDomain)
	}
	current, err := a.activeRoot()
	if err != nil {
		return a, err
	}
	next, err := a.rootFor(change, current, now)
	if err != nil {
		return a, err
	}
	if next != current {
		if a, err = a.rotate(current, next, change.ForceWithoutCrossSigning, now); err != nil {
			return a, err
		}
	}
	a.Private.Settings = change.CASettings
	if change.RootCert != "" && !sameCert(change.RootCert, next) {
		a.Private.Settings.RootCert = ""
	}
	a.Private.LongestLeafTTL = max(a.Private.LongestLeafTTL, change.LeafCertTTL)
	return a, nil
}

// CheckChange finds what is wrong with a normalized change whatever the time and the present root.
func CheckChange(change model.CAChange) error {
	if err := change.Validate(); err != nil {
		return err
	}
	if err := keySpec(change.CASettings).Validate(); err != nil {
		return model.Invalid("PrivateKeyType and PrivateKeyBits: %w", err)
	}
	if _, err := ParseKey(change.PrivateKey); change.PrivateKey != "" && err != nil {
		return model.Invalid("PrivateKey: %w", err)
	}
	if _, err := ParseCert(change.RootCert); change.RootCert != "" && err != nil {
		return model.Invalid("RootCert: %w", err)
	}
	return nil
}

func keySpec(s model.CASettings) KeySpec { return KeySpec{s.PrivateKeyType, s.PrivateKeyBits} }

// activeRoot returns the root that signs, or nil before there is one.
func (a Authority) activeRoot() (*Root, error) {
	active := a.Public.Active()
	if active == nil {
		return nil, nil
	}
	cert, err := ParseCert(active.Cert)
	if err != nil {
		return nil, fmt.Errorf("reading the stored root certificate: %w", err)
	}
	key, err := ParseKey(a.Private.Key)
	if err != nil {
		return nil, fmt.Errorf("reading the stored root key: %w", err)
	}
	return &Root{Cert: cert, Key: key, TrustDomain: a.Public.TrustDomain}, nil
}

// rootFor returns the root that change asks for, which may be current.
func (a Authority) rootFor(change model.CAChange, current *Root, now time.Time) (*Root, error) {
	var key crypto.Signer
	if change.PrivateKey != "" {
		var err error
		if key, err = ParseKey(change.PrivateKey); err != nil {
			return nil, model.Invalid("PrivateKey: %w", err)
		}
	}
	keepsKey := current != nil && (key == nil || samePublicKey(key.Public(), current.Key.Public()))
	spec := keySpec(change.CASettings)

	switch {
	case change.RootCert != "" && (!keepsKey || !sameCert(change.RootCert, current)):
		if keepsKey {
			key = current.Key
		}
		return a.suppliedRoot(change, key, now)
	case !keepsKey, change.Rotate:
	case change.RootCert == "" && a.Private.Settings.RootCert != "": // back from the operator's root to our own
	case key == nil && change.RootCert == "" && spec != keySpec(a.Private.Settings) && spec != (KeySpec{}) && spec.normal() != SpecOf(current.Key.Public()):
	default:
		return current, nil
	}
	if key == nil {
		var err error
		if key, err = NewKey(spec); err != nil {
			return nil, err
		}
	}
	return NewRoot(key, a.Public.TrustDomain, now, change.RootCertTTL)
}

func sameCert(text string, root *Root) bool {
	cert, err := ParseCert(text)
	return err == nil && cert.Equal(root.Cert)
}

func (a Authority) suppliedRoot(change model.CAChange, key crypto.Signer, now time.Time) (*Root, error) {
	cert, err := ParseCert(change.RootCert)
	if err != nil {
		return nil, model.Invalid("RootCert: %w", err)
	}
	if key == nil {
		return nil, model.Invalid("RootCert needs its PrivateKey")
	}
	root, err := AdoptRoot(cert, key, a.Public.TrustDomain, now)
	if err != nil {
		return nil, model.Invalid("RootCert cannot be the mesh's root: %w", err)
	}
	if !now.Before(rotationTime(cert.NotBefore, cert.NotAfter, change.LeafCertTTL)) {
		return nil, model.Invalid("RootCert expires at %s, so soon that it would be replaced at once: renew it, or lower LeafCertTTL", cert.NotAfter.Format(time.RFC3339))
	}
	return root, nil
}

// rotate makes next the active root in place of current, which may be nil.
func (a Authority) rotate(current, next *Root, force bool, now time.Time) (Authority, error) {
	entry := &model.CARoot{ID: next.ID(), Cert: next.PEM(), NotBefore: next.Cert.NotBefore, NotAfter: next.Cert.NotAfter}
	roots := slices.Clone(a.Public.Roots)
	if current != nil {
		// An expired root has no valid leaf left, so nobody needs a bridge from it.
		if now.Before(current.Cert.NotAfter) {
			cross, err := current.CrossSign(next, now)
			if err == nil {
				entry.CrossCert, entry.CrossSignedBy = cross, current.ID()
			} else if !force {
				return a, model.Invalid("the active root cannot cross-sign the new one (%w), so connections could fail until every proxy has heard of it: set ForceWithoutCrossSigning to go ahead", err)
			}
		}
		retiring, longest := *a.Public.Active(), a.Private.LongestLeafTTL
		retiring.RetireAt = earlier(now.Add(longest+min(longest, clockSkew)), retiring.NotAfter)
		roots[len(roots)-1] = &retiring
	}
	longest := time.Duration(0)
	roots = slices.DeleteFunc(roots, func(r *model.CARoot) bool {
		if r.ID == entry.ID { // it comes back, and its earlier leaves may still be in use
			longest = r.RetireAt.Sub(now)
		}
		return r.ID == entry.ID || retired(r, now)
	})
	if len(roots) >= maxRoots {
		return a, model.Refused("%d roots are still trusted, which is the limit: rotate again once the oldest has retired, at %s", len(roots), roots[0].RetireAt.Format(time.RFC3339))
	}
	key, err := EncodeKey(next.Key)
	a.Public.Roots = append(roots, entry)
	a.Private.Key, a.Private.LongestLeafTTL = key, longest
	return a, err
}

func retired(r *model.CARoot, now time.Time) bool {
	return !r.RetireAt.IsZero() && !now.Before(r.RetireAt)
}

// rotationTime returns when a root should be replaced: early enough that none
// of its leaves is cut short and that an outage does no harm, but never in the
// first half of its life.
func rotationTime(notBefore, notAfter time.Time, leafTTL time.Duration) time.Time {
	life := notAfter.Sub(notBefore)
	if life > clockSkew {
		life -= clockSkew // the part before it was made
	}
	margin := max(2*leafTTL, min(life/10, 30*24*time.Hour))
	return notAfter.Add(-min(margin, life/2))
}

func (a Authority) rotationTime() time.Time {
	active := a.Public.Active()
	return rotationTime(active.NotBefore, active.NotAfter, a.Private.Settings.LeafCertTTL)
}

// NextUpkeep returns when Upkeep next has work. The authority must have a root.
func (a Authority) NextUpkeep() time.Time {
	next := a.rotationTime()
	for _, r := range a.Public.Roots {
		if !r.RetireAt.IsZero() {
			next = earlier(next, r.RetireAt)
		}
	}
	return next
}

// Upkeep drops the roots that have retired, and replaces the active one if it
// is near its expiry or past it, even one that the operator supplied.
func (a Authority) Upkeep(now time.Time) (Authority, error) {
	a.Public.Roots = slices.DeleteFunc(slices.Clone(a.Public.Roots), func(r *model.CARoot) bool { return retired(r, now) })
	if now.Before(a.rotationTime()) {
		return a, nil
	}
	change := model.CAChange{CASettings: a.Private.Settings, Rotate: true, ForceWithoutCrossSigning: true}
	change.RootCert = ""
	return a.Configure(change, now)
}
