package pki

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/legate-mesh/legate/internal/model"
)

func TestAnyServiceNameSurvivesItsCertificate(t *testing.T) {
	a := must(Authority{}.Configure(model.CAChange{}, epoch))(t)
	issuer, public := must(a.Issuer())(t), newPublicKey(t)
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.StringMatching(`([a-zA-Z0-9 %?#/.é]|/svc/|%2F){1,12}`).Draw(t, "name")
		cert := must(verify(t, must(issuer.Sign("dc1", name, public, epoch))(t), a.Public.Roots, epoch))(t)
		if id := must(ServiceIDOf(cert))(t); id != (ServiceID{a.Public.TrustDomain, "dc1", name}) {
			t.Fatalf("got %+v", id)
		}
	})
}

func TestOnlyAServicesIDParses(t *testing.T) {
	for _, uri := range []string{
		"", "web", "https://x.consul/ns/default/dc/dc1/svc/web", "spiffe://x.consul",
		"spiffe:///ns/default/dc/dc1/svc/web", "spiffe://u@x.consul/ns/default/dc/dc1/svc/web",
		"spiffe://x.consul/ns/other/dc/dc1/svc/web", "spiffe://x.consul/ap/other/ns/default/dc/dc1/svc/web",
		"spiffe://x.consul/ns/default/dc/dc1/svc/", "spiffe://x.consul/ns/default/dc/dc1/svc/web/more",
		"spiffe://x.consul/ns/default/dc/dc1/svc/web?x", "spiffe://x.consul/ns/default/dc/dc1/svc/%zz",
		"spiffe://x.consul/agent/client/dc/dc1/id/n1",
	} {
		if id, err := ParseServiceID(uri); err == nil {
			t.Errorf("%q parsed as %+v", uri, id)
		}
	}
}
