package diagnose

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/apiclient"
	"github.com/legate-mesh/legate/internal/pki"
)

func (w *walk) certificates(ctx context.Context) (Finding, error) {
	w.trusted = x509.NewCertPool()
	for _, root := range w.roots.Roots {
		cert, err := pki.ParseCert(root.RootCertPEM)
		if err != nil {
			return Finding{}, err
		}
		if w.trusted.AddCert(cert); root.Active && time.Now().After(cert.NotAfter) {
			return found(Failed, "the mesh's root expired at %s", cert.NotAfter.Format(time.RFC3339)).cure("legate connect ca rotate"), nil
		}
	}
	own, err := w.fetchLeaf(ctx)
	if err != nil || own.Status == Failed {
		return own, err
	}
	shown, err := w.onLegs(func(l *leg) (Finding, error) {
		return w.anyInstance(l, func(e *api.ServiceEntry) Finding {
			return w.checkShown(w.probe(ctx, e, l.chosen.Service), e, l.chosen.Service)
		}), nil
	})
	if shown.Status == Failed {
		return shown, err
	}
	return merge([]Finding{own, shown}), err
}

func (w *walk) fetchLeaf(ctx context.Context) (Finding, error) {
	leaf, _, err := apiclient.Get[api.LeafCert](ctx, w.API, "/v1/agent/connect/ca/leaf/"+w.source, "")
	switch apiclient.Status(err) {
	case http.StatusForbidden:
		return found(OK, "the root is valid (this token may not fetch the certificate of %s)", w.source), nil
	case http.StatusBadRequest:
		return found(Failed, "%s cannot have a certificate: %s", w.source, textOf(err)).cure("register it under another name"), nil
	}
	if err != nil {
		return Finding{}, err
	}
	pair, err := tls.X509KeyPair([]byte(leaf.CertPEM), []byte(leaf.PrivateKeyPEM))
	w.leaf = &pair
	return found(OK, "%s has a certificate until %s", w.source, leaf.ValidBefore.Format(time.RFC3339)), err
}

// checkShown judges the certificate that an instance of service showed.
func (w *walk) checkShown(p probe, e *api.ServiceEntry, service string) Finding {
	at := meshAddress(e).address
	if len(p.chain) == 0 {
		return found(OK, "%s showed none yet", service) // the last step says why
	}
	options := x509.VerifyOptions{Roots: w.trusted, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}
	for _, cert := range p.chain[1:] {
		options.Intermediates.AddCert(cert)
	}
	if _, err := p.chain[0].Verify(options); err != nil {
		return found(Failed, "%s at %s shows a certificate that this mesh does not trust: %v", service, at, err).cure("%s", restart(e))
	}
	id, err := pki.ServiceIDOf(p.chain[0])
	if err != nil || id.Service != service {
		return found(Failed, "what listens at %s has the certificate of another service, not of %s", at, service).
			cure("give %s a port of its own; %s", e.Service.ID, restart(e))
	}
	return found(OK, "%s shows a valid certificate for %s", service, p.chain[0].URIs[0])
}
