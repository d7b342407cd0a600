package pki

import (
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"net/netip"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/legate-mesh/legate/internal/model"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// fatal is what testing.T and rapid.T share.
type fatal interface {
	Helper()
	Fatalf(string, ...any)
}

func must[T any](value T, err error) func(fatal) T {
	return func(t fatal) T {
		t.Helper()
		if err != nil {
			t.Fatalf("%v", err)
		}
		return value
	}
}

func newPublicKey(t fatal) []byte {
	return must(x509.MarshalPKIXPublicKey(must(NewKey(KeySpec{}))(t).Public()))(t)
}

func signWeb(t fatal, a Authority, now time.Time) model.SignedLeaf {
	t.Helper()
	return must(must(a.Issuer())(t).Sign("dc1", "web", newPublicKey(t), now))(t)
}

// verify checks a leaf as a peer that trusts roots does.
func verify(t fatal, leaf model.SignedLeaf, roots []*model.CARoot, now time.Time) (*x509.Certificate, error) {
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), CurrentTime: now}
	for _, root := range roots {
		options.Roots.AppendCertsFromPEM([]byte(root.Cert))
	}
	options.Intermediates.AppendCertsFromPEM([]byte(leaf.CertPEM))
	cert := must(x509.ParseCertificate(decodePEM(leaf.CertPEM)[0].Bytes))(t)
	_, err := cert.Verify(options)
	return cert, err
}

// ownRoot returns a root that an operator made, as a change that brings it.
func ownRoot(t fatal, edit func(*x509.Certificate)) model.CAChange {
	key := must(NewKey(KeySpec{}))(t)
	template := &x509.Certificate{
		SerialNumber: newSerial(), Subject: pkix.Name{CommonName: "Example CA"},
		NotBefore: epoch.Add(-time.Hour), NotAfter: epoch.AddDate(5, 0, 0),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	edit(template)
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))(t)
	return model.CAChange{PrivateKey: must(EncodeKey(key))(t), CASettings: model.CASettings{RootCert: EncodeCert(der)}}
}

func plainRoot(*x509.Certificate) {}

func TestLeafNamesItsServiceAndLastsItsTTL(t *testing.T) {
	const cluster = "11111111-2222-3333-4444-555555555555"
	a := must(Authority{}.Configure(model.CAChange{ClusterID: cluster}, epoch))(t)
	leaf := signWeb(t, a, epoch)
	cert := must(verify(t, leaf, a.Public.Roots, epoch))(t)
	if got, want := must(ServiceIDOf(cert))(t).String(), "spiffe://"+cluster+".consul/ns/default/dc/dc1/svc/web"; got != want || leaf.ServiceURI != want {
		t.Errorf("identity = %s and %s, want %s", got, leaf.ServiceURI, want)
	}
	if want := epoch.Add(72 * time.Hour); !cert.NotAfter.Equal(want) || !leaf.ValidBefore.Equal(want) {
		t.Errorf("expires at %v and %v, want %v", cert.NotAfter, leaf.ValidBefore, want)
	}
	foreign := must(Authority{}.Configure(model.CAChange{ClusterID: cluster}, epoch))(t)
	if _, err := verify(t, leaf, foreign.Public.Roots, epoch); err == nil {
		t.Error("another CA accepts the leaf")
	}
}

func TestWhichChangesRotate(t *testing.T) {
	own, other := ownRoot(t, plainRoot), ownRoot(t, plainRoot)
	settings := func(s model.CASettings) model.CAChange { return model.CAChange{CASettings: s} }
	for name, c := range map[string]struct {
		from, to model.CAChange
		rotates  bool
	}{
		"nothing":                       {},
		"lifetimes":                     {to: settings(model.CASettings{LeafCertTTL: time.Hour, RootCertTTL: 100 * time.Hour})},
		"the default kind, spelt out":   {to: settings(model.CASettings{PrivateKeyType: "ec", PrivateKeyBits: 256})},
		"another kind of key":           {to: settings(model.CASettings{PrivateKeyType: "ec", PrivateKeyBits: 384}), rotates: true},
		"Rotate":                        {to: model.CAChange{Rotate: true}, rotates: true},
		"a key":                         {to: model.CAChange{PrivateKey: own.PrivateKey}, rotates: true},
		"the same key again":            {from: model.CAChange{PrivateKey: own.PrivateKey}, to: model.CAChange{PrivateKey: own.PrivateKey}},
		"a root":                        {to: own, rotates: true},
		"the same root again":           {from: own, to: own},
		"what was read, written back":   {from: own, to: settings(own.CASettings)},
		"another root of the same name": {from: own, to: other, rotates: true},
		"back to a root of ours":        {from: own, rotates: true},
	} {
		t.Run(name, func(t *testing.T) {
			before := must(Authority{}.Configure(c.from, epoch))(t)
			after := must(before.Configure(c.to, epoch))(t)
			if rotated := before.Public.Active().ID != after.Public.Active().ID; rotated != c.rotates {
				t.Fatalf("rotated = %v, want %v", rotated, c.rotates)
			}
			must(verify(t, signWeb(t, after, epoch), before.Public.Roots, epoch))(t)
			must(verify(t, signWeb(t, before, epoch), after.Public.Roots, epoch))(t)
		})
	}
}

func TestBadChangesAreRefusedByName(t *testing.T) {
	own := ownRoot(t, plainRoot)
	a := must(Authority{}.Configure(model.CAChange{}, epoch))(t)
	for want, change := range map[string]model.CAChange{
		"LeafCertTTL":          {CASettings: model.CASettings{LeafCertTTL: time.Second}},
		"RootCertTTL":          {CASettings: model.CASettings{RootCertTTL: time.Hour}},
		"PrivateKeyBits":       {CASettings: model.CASettings{PrivateKeyType: "rsa", PrivateKeyBits: 1024}},
		"CSRMaxPerSecond":      {CASettings: model.CASettings{CSRMaxPerSecond: -1}},
		"cannot change":        {ClusterID: model.NewID()},
		"no unencrypted PEM":   {PrivateKey: "hunter2"},
		"one PEM certificate":  {PrivateKey: own.PrivateKey, CASettings: model.CASettings{RootCert: own.RootCert + own.RootCert}},
		"not made for the pri": {CASettings: own.CASettings},
		"CA:TRUE":              ownRoot(t, func(c *x509.Certificate) { c.IsCA = false }),
		"expired":              ownRoot(t, func(c *x509.Certificate) { c.NotAfter = epoch.Add(-time.Minute) }),
		"replaced at once":     ownRoot(t, func(c *x509.Certificate) { c.NotAfter = epoch.Add(time.Minute) }),
		"not permitted":        ownRoot(t, func(c *x509.Certificate) { c.PermittedURIDomains = []string{"example.com"} }),
	} {
		_, err := a.Configure(change, epoch)
		if model.KindOf(err) != model.KindInvalid || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("want an invalid request about %q, got %v", want, err)
		}
	}
}

func TestARootThatCannotCrossSignNeedsForce(t *testing.T) {
	a := must(Authority{}.Configure(ownRoot(t, func(c *x509.Certificate) { c.MaxPathLenZero = true }), epoch))(t)
	if _, err := a.Configure(model.CAChange{}, epoch); err == nil || !strings.Contains(err.Error(), "ForceWithoutCrossSigning") {
		t.Fatalf("got %v, want the way out named", err)
	}
	forced := must(a.Configure(model.CAChange{ForceWithoutCrossSigning: true}, epoch))(t)
	must(verify(t, signWeb(t, forced, epoch), forced.Public.Roots, epoch))(t)
}

func TestPastedPEMReadsAsCleanPEM(t *testing.T) {
	own := ownRoot(t, plainRoot)
	clean := must(Authority{}.Configure(own, epoch))(t)
	paste := func(text string) string { return "\uFEFF  " + strings.ReplaceAll(text, "\n", "\r\n    ") }
	own.PrivateKey, own.RootCert = paste(own.PrivateKey), paste(own.RootCert)
	if pasted := must(Authority{}.Configure(own, epoch))(t); pasted.Public.Active().Cert != clean.Public.Active().Cert {
		t.Error("the roots differ")
	}
}

func TestAnExpiredRootSignsNothingAndCanBeRotated(t *testing.T) {
	a := must(Authority{}.Configure(model.CAChange{}, epoch))(t)
	late := epoch.AddDate(11, 0, 0)
	if _, err := must(a.Issuer())(t).Sign("dc1", "web", newPublicKey(t), late); !model.IsPassing(err) {
		t.Errorf("signing gave %v, want a passing error", err)
	}
	for _, next := range []Authority{must(a.Upkeep(late))(t), must(a.Configure(model.CAChange{Rotate: true}, late))(t)} {
		must(verify(t, signWeb(t, next, late), next.Public.Roots, late))(t)
		if len(next.Public.Roots) != 1 || next.Public.TrustDomain != a.Public.TrustDomain {
			t.Errorf("got %d roots in %s, want one in %s", len(next.Public.Roots), next.Public.TrustDomain, a.Public.TrustDomain)
		}
	}
}

func TestTheListOfRootsIsBounded(t *testing.T) {
	var a Authority
	for range maxRoots {
		a = must(a.Configure(model.CAChange{Rotate: true}, epoch))(t)
	}
	if _, err := a.Configure(model.CAChange{Rotate: true}, epoch); model.KindOf(err) != model.KindRefused {
		t.Fatalf("one more rotation gave %v", err)
	}
	if a = must(a.Upkeep(a.NextUpkeep()))(t); len(a.Public.Roots) != 1 {
		t.Errorf("%d roots are left after their leaves expired", len(a.Public.Roots))
	}
}

// Whatever the operator and the clock do, every live leaf is accepted by a peer
// that is up to date, and every new leaf by a peer that missed the last step.
func TestNoHistoryOfRotationsFailsAPeer(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		change := func(rotate bool) model.CAChange {
			ttl := time.Duration(rapid.IntRange(1, 10).Draw(t, "leaf hours")) * time.Hour
			return model.CAChange{Rotate: rotate, CASettings: model.CASettings{LeafCertTTL: ttl, RootCertTTL: 40 * time.Hour}}
		}
		now := epoch
		a := must(Authority{}.Configure(change(false), now))(t)
		var leaves []model.SignedLeaf
		step := func(next Authority) {
			leaf := signWeb(t, next, now)
			if _, err := verify(t, leaf, a.Public.Roots, now); err != nil {
				t.Fatalf("a peer one step behind refuses a new leaf: %v", err)
			}
			a, leaves = next, append(leaves, leaf)
			for i, leaf := range leaves {
				if now.Before(leaf.ValidBefore) {
					if _, err := verify(t, leaf, a.Public.Roots, now); err != nil {
						t.Fatalf("leaf %d is refused before it expires: %v", i, err)
					}
				}
			}
		}
		for range 5 {
			until := now.Add(time.Duration(rapid.IntRange(0, 30*60).Draw(t, "minutes")) * time.Minute)
			for due := a.NextUpkeep(); due.Before(until); due = a.NextUpkeep() {
				if due.After(now) {
					now = due
				}
				step(must(a.Upkeep(now))(t))
				if !a.NextUpkeep().After(now) {
					t.Fatalf("the upkeep is due again at once")
				}
			}
			now = until
			step(must(a.Configure(change(rapid.Bool().Draw(t, "rotate")), now))(t))
		}
	})
}

func TestAnAgentsCertificateIsNeitherAServicesNorAServers(t *testing.T) {
	a := must(Authority{}.Configure(model.CAChange{}, epoch))(t)
	issuer := must(a.Issuer())(t)
	request := model.AgentSignRequest{PublicKey: newPublicKey(t), DNSNames: []string{"n1.example.com"}, IPs: []netip.Addr{netip.MustParseAddr("10.0.0.1")}}
	cert := must(verify(t, must(issuer.SignAgent("dc1", "../../../../ns/default/dc/dc1/svc/web", request, epoch))(t), a.Public.Roots, epoch))(t)
	for _, host := range []string{"localhost", "127.0.0.1", "::1", "n1.example.com", "10.0.0.1"} {
		if err := cert.VerifyHostname(host); err != nil {
			t.Error(err)
		}
	}
	if id, err := ServiceIDOf(cert); err == nil {
		t.Errorf("it passes for %s", id)
	}
	for _, name := range []string{"server.dc1.consul", "SERVER.DC1.consul.", "*.dc1.consul", "a b", ""} {
		request.DNSNames = []string{name}
		if _, err := issuer.SignAgent("dc1", "n1", request, epoch); model.KindOf(err) != model.KindInvalid {
			t.Errorf("%q gave %v", name, err)
		}
	}
}

func BenchmarkSign(b *testing.B) {
	issuer, public := must(must(Authority{}.Configure(model.CAChange{}, epoch))(b).Issuer())(b), newPublicKey(b)
	for b.Loop() {
		must(issuer.Sign("dc1", "web", public, epoch))(b)
	}
}
