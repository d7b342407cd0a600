package leaf

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/pki"
)

const ttl = time.Hour

// mesh is a real CA on fake time, with one agent's cache.
type mesh struct {
	t         *testing.T
	cache     *Cache
	authority pki.Authority
	index     uint64
	attempts  atomic.Int32
	fault     func(context.Context) error // runs before each signing
}

func inMesh(t *testing.T, test func(*testing.T, *mesh)) {
	synctest.Test(t, func(t *testing.T) {
		m := &mesh{t: t, cache: NewCache(), fault: noFault}
		m.rotate()
		test(t, m)
	})
}

func noFault(context.Context) error { return nil }

func (m *mesh) rotate() {
	var err error
	if m.authority, err = m.authority.Configure(model.CAChange{Rotate: true, CASettings: model.CASettings{LeafCertTTL: ttl}}, time.Now()); err != nil {
		m.t.Fatal(err)
	}
	m.index++
}

func (m *mesh) request(name string) Request {
	return Request{Name: name, Roots: Roots{CARoots: m.authority.Public, Index: m.index}, Sign: func(ctx context.Context, publicKey []byte) (model.SignedLeaf, error) {
		m.attempts.Add(1)
		issuer, err := m.authority.Issuer()
		if err = errors.Join(err, m.fault(ctx)); err != nil {
			return model.SignedLeaf{}, err
		}
		signed, err := issuer.Sign("dc1", name, publicKey, time.Now())
		signed.RootsIndex = m.index
		return signed, err
	}}
}

func (m *mesh) get(r Request) (*Leaf, time.Time) {
	m.t.Helper()
	leaf, due, err := m.cache.Get(m.t.Context(), r)
	if err != nil {
		m.t.Fatal(err)
	}
	return leaf, due
}

func (m *mesh) web() *Leaf {
	m.t.Helper()
	leaf, _ := m.get(m.request("web"))
	return leaf
}

func TestACrowdSharesOneSigning(t *testing.T) {
	inMesh(t, func(t *testing.T, m *mesh) {
		m.fault = func(context.Context) error { time.Sleep(time.Second); return nil }
		var crowd sync.WaitGroup
		for range 50 {
			crowd.Go(func() { m.web() })
		}
		crowd.Wait()
		if got := m.attempts.Load(); got != 1 {
			t.Errorf("%d signings, want 1", got)
		}
	})
}

func TestALeafIsRenewedWithAThirdOfItsLifeLeft(t *testing.T) {
	inMesh(t, func(t *testing.T, m *mesh) {
		for range 5 {
			leaf, due := m.get(m.request("web"))
			if left := leaf.ValidBefore.Sub(due); left < ttl/3 || left > ttl/2+time.Second {
				t.Fatalf("due with %v left", left)
			}
			time.Sleep(time.Until(due) - time.Second)
			if m.web() != leaf {
				t.Fatal("renewed early")
			}
			time.Sleep(time.Second)
			if next := m.web(); next.Index <= leaf.Index || next.PrivateKeyPEM == leaf.PrivateKeyPEM {
				t.Fatal("not renewed on a new key when due")
			}
			<-leaf.Replaced()
		}
	})
}

func TestNothingIsRenewedOrKeptForNobody(t *testing.T) {
	inMesh(t, func(t *testing.T, m *mesh) {
		first := m.web()
		m.get(m.request("gone"))
		time.Sleep(10 * ttl)
		if got := m.attempts.Load(); got != 2 {
			t.Errorf("%d signings, want 2", got)
		}
		if leaf := m.web(); leaf == first || !leaf.ValidBefore.After(time.Now()) {
			t.Error("got an expired leaf")
		}
		if got := m.cache.Len(); got != 1 {
			t.Errorf("%d leaves are kept, want 1", got)
		}
	})
}

func TestHoldersMoveToANewRootInTurnAndOthersAtOnce(t *testing.T) {
	inMesh(t, func(t *testing.T, m *mesh) {
		old := m.web()
		m.rotate()
		m.authority.Public.Active().RenewWithin = time.Minute
		holder := m.request("web")
		holder.Holds = old.Index
		if leaf, due := m.get(holder); leaf != old || time.Until(due) > time.Minute {
			t.Errorf("the holder's leaf changed: %v; due in %v", leaf != old, time.Until(due))
		}
		if leaf := m.web(); leaf.RootID != m.authority.Public.Active().ID {
			t.Error("a newcomer got a leaf from the old root")
		}
	})
}

func TestALeafThatIsAheadOfTheRootsIsKept(t *testing.T) {
	inMesh(t, func(t *testing.T, m *mesh) {
		behind := m.request("web")
		m.rotate()
		first, _ := m.get(behind)
		if again, _ := m.get(behind); again != first || m.web() != first {
			t.Errorf("%d signings, want 1", m.attempts.Load())
		}
	})
}

func TestALeafFromAnUntrustedRootIsNeverServed(t *testing.T) {
	inMesh(t, func(t *testing.T, m *mesh) {
		m.web()
		m.authority = pki.Authority{} // as after a restore
		m.rotate()
		m.fault = func(context.Context) error { return model.ErrNoLeader }
		if _, _, err := m.cache.Get(t.Context(), m.request("web")); !errors.Is(err, model.ErrNoLeader) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAnOutageCostsNothingUntilTheLeafExpires(t *testing.T) {
	for name, outage := range map[string]func(context.Context) error{
		"refused": func(context.Context) error { return model.ErrNoServers },
		"silent":  func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
	} {
		t.Run(name, func(t *testing.T) {
			inMesh(t, func(t *testing.T, m *mesh) {
				old := m.web()
				m.fault = outage
				for time.Until(old.ValidBefore) > time.Minute {
					began := time.Now()
					leaf, due := m.get(m.request("web"))
					if leaf != old || time.Since(began) > patience {
						t.Fatalf("the old leaf came: %v, after %v", leaf == old, time.Since(began))
					}
					time.Sleep(time.Until(due))
				}
				if got := m.attempts.Load(); got < 10 || got > int32(ttl/2/(2*time.Second)) {
					t.Errorf("%d attempts, want a steady few", got)
				}
				time.Sleep(time.Minute)
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				if _, _, err := m.cache.Get(ctx, m.request("web")); err == nil {
					t.Error("got an expired leaf")
				}
				m.fault = noFault
				if m.web() == old {
					t.Error("not renewed after the outage")
				}
			})
		})
	}
}

func TestOneCallersDenialIsOnlyItsOwn(t *testing.T) {
	inMesh(t, func(t *testing.T, m *mesh) {
		old, due := m.get(m.request("web"))
		time.Sleep(time.Until(due))
		denied := m.request("web")
		denied.Sign = func(context.Context, []byte) (model.SignedLeaf, error) { return model.SignedLeaf{}, model.Denied("no") }
		if _, _, err := m.cache.Get(t.Context(), denied); model.KindOf(err) != model.KindDenied {
			t.Errorf("got %v", err)
		}
		if m.web() == old {
			t.Error("the next caller did not renew")
		}
	})
}

func TestIndexesRiseAcrossARestart(t *testing.T) {
	inMesh(t, func(t *testing.T, m *mesh) {
		before := m.web()
		time.Sleep(time.Millisecond)
		m.cache = NewCache()
		if after := m.web(); after.Index <= before.Index {
			t.Errorf("index went from %d to %d", before.Index, after.Index)
		}
	})
}

func TestALeafIsFetchedAgainOnceAfterARestore(t *testing.T) {
	inMesh(t, func(t *testing.T, m *mesh) {
		before := m.web()
		m.index++
		restored := m.request("web")
		restored.Roots.Floor, restored.Holds = m.index, before.Index
		m.get(restored)
		time.Sleep(m.authority.Public.Active().RenewWithin)
		after, _ := m.get(restored)
		if again, _ := m.get(restored); after.Index <= before.Index || again != after {
			t.Errorf("the indexes are %d, then %d and %d; want one renewal", before.Index, after.Index, again.Index)
		}
	})
}
