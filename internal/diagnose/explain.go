package diagnose

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/apiclient"
	"github.com/legate-mesh/legate/internal/chain"
	"github.com/legate-mesh/legate/internal/document"
)

// Explanation is the path of a call from one service to another.
type Explanation struct {
	Source      string
	Destination string
	Works       bool
	Steps       []Finding
}

// Vantage is where a call is looked at from: an agent, which makes the probes from its own machine.
type Vantage struct {
	API        *api.Config // that agent's, with the token of whoever asks
	Node       string
	Datacenter string
	// DefaultAllow is what becomes of a call that no intention names.
	DefaultAllow bool
	// IsEnvoy reports whether a sidecar on Node, by its ID, takes its configuration over xDS.
	IsEnvoy func(proxyID string) bool
}

// walk is one explanation in the making. Each step leaves what the later ones need.
type walk struct {
	Vantage
	source, destination string

	roots   api.CARootList
	trusted *x509.CertPool // the roots, parsed
	chain   *chain.Chain
	legs    []*leg
	callers []*api.ServiceEntry // the source's sidecars and native instances
	leaf    *tls.Certificate    // the source's, if the token may have it
	probes  map[*api.ServiceEntry]probe

	callersHidden bool // the token kept some of callers from view
}

// Explain walks the path of a call, as far as it works.
func Explain(ctx context.Context, from Vantage, source, destination string) Explanation {
	w := &walk{Vantage: from, source: source, destination: destination, probes: make(map[*api.ServiceEntry]probe)}
	explanation := Explanation{Source: source, Destination: destination, Works: true}
	for _, step := range []struct {
		name string
		take func(context.Context) (Finding, error)
	}{
		{"mesh", w.mesh}, {"registration", w.registration}, {"health", w.health}, {"sidecars", w.sidecars}, {"upstream", w.upstream},
		{"route", w.route}, {"certificates", w.certificates}, {"intention", w.intentions}, {"port", w.ports},
	} {
		finding := found(Unknown, "not reached")
		if explanation.Works {
			var err error
			if finding, err = step.take(ctx); apiclient.Status(err) == http.StatusForbidden {
				finding = found(Unknown, "%s", textOf(err)).cure("run this again with -token and a token that has that permission")
			} else if err != nil {
				finding = found(Unknown, "%s", textOf(err)).cure("legate doctor")
			}
			explanation.Works = finding.passed()
		}
		finding.Name = step.name
		explanation.Steps = append(explanation.Steps, finding)
	}
	return explanation
}

func (w *walk) mesh(ctx context.Context) (_ Finding, err error) {
	w.roots, _, err = apiclient.Get[api.CARootList](ctx, w.API, "/v1/agent/connect/ca/roots", "")
	if apiclient.IsMeshOff(err) {
		return found(Failed, "the mesh is off: connect.enabled is false on the servers").
			cure("restart each server with: legate agent -hcl 'connect { enabled = true }' ..."), nil
	}
	return found(OK, "the mesh is on, in the trust domain %s", w.roots.TrustDomain), err
}

// instances reads /v1/health/ROUTE/SERVICE. hidden is set if the token kept any from view.
func (w *walk) instances(ctx context.Context, route, service, query string) (entries []*api.ServiceEntry, hidden bool, err error) {
	entries, header, err := apiclient.Get[[]*api.ServiceEntry](ctx, w.API, "/v1/health/"+route+"/"+service, query)
	return entries, header.Get("X-Consul-Results-Filtered-By-ACLs") != "", err
}

func hiddenFinding(service string) Finding {
	return found(Unknown, "this token may not see the instances of %s", service).
		cure("run this again with -token and a token that has node:read on its nodes, and service:read on it and its sidecars")
}

func (w *walk) registration(ctx context.Context) (Finding, error) {
	compiled, _, err := apiclient.Get[struct{ Chain *chain.Chain }](ctx, w.API, "/v1/discovery-chain/"+w.destination, "")
	if err != nil {
		return Finding{}, err
	}
	w.chain, w.legs = compiled.Chain, legsOf(compiled.Chain)
	if w.callers, w.callersHidden, err = w.instances(ctx, "connect", w.source, "near=_agent"); err != nil {
		return Finding{}, err
	}
	if len(w.callers) > 0 && !slices.ContainsFunc(w.callers, isSidecar) { // only proxies follow the chain
		w.legs = []*leg{{targets: []*chain.Target{{Service: w.destination}}}}
	}
	var details []string
	for i, service := range []string{w.source, w.destination} {
		entries, hidden, err := w.instances(ctx, "service", service, "")
		if err == nil && len(entries) == 0 && !hidden { // a proxy may stand for a service that is not registered itself
			entries, hidden, err = w.instances(ctx, "connect", service, "")
		}
		switch {
		case err != nil:
			return Finding{}, err
		case len(entries) > 0:
			details = append(details, service+" has "+count(len(entries), "instance"))
		case i == 1 && !w.leadsOnlyTo(service):
			details = append(details, service+" is a name that config entries route")
		case hidden:
			return hiddenFinding(service), nil
		default:
			return w.notRegistered(ctx, i, service)
		}
	}
	return found(OK, "%s", strings.Join(details, "; ")), nil
}

func (w *walk) leadsOnlyTo(service string) bool {
	for _, l := range w.legs {
		if slices.ContainsFunc(l.targets, func(t *chain.Target) bool { return t.Service != service }) {
			return false
		}
	}
	return true
}

// notRegistered reports a missing service, which is the argument of explain at position.
func (w *walk) notRegistered(ctx context.Context, position int, service string) (Finding, error) {
	services, _, err := apiclient.Get[map[string][]string](ctx, w.API, "/v1/catalog/services", "")
	names := slices.Sorted(maps.Keys(services))
	var nearest []string
	for len(nearest) < maxSuggestions {
		name := document.Nearest(service, names)
		if name == "" {
			break
		}
		nearest, names = append(nearest, name), slices.DeleteFunc(names, func(n string) bool { return n == name })
	}
	if len(nearest) == 0 {
		return found(Failed, "%s is not registered", service).cure("legate run -service %s -port PORT -- COMMAND", word(service)), err
	}
	meant := []string{w.source, w.destination}
	meant[position] = nearest[0]
	return found(Failed, "%s is not registered; did you mean %s?", service, strings.Join(nearest, " or ")).
		cure("legate explain %s %s", word(meant[0]), word(meant[1])), err
}

const maxSuggestions = 3
