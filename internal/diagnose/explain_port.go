package diagnose

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/tunnel"
)

func restart(e *api.ServiceEntry) string {
	if isSidecar(e) {
		return startSidecar(e)
	}
	return fmt.Sprintf("on %s: restart %s against that node's agent", e.Node.Node, e.Service.ID)
}

// anyInstance passes if one of the first few instances does, since a proxy tries another when one fails.
func (w *walk) anyInstance(l *leg, check func(*api.ServiceEntry) Finding) Finding {
	var failure Finding
	for _, e := range l.instances[:min(len(l.instances), maxProbes)] {
		switch finding := check(e); {
		case !finding.passed():
			failure = cmp.Or(failure, finding)
		case failure.Status == "":
			return finding
		default:
			failure.Status = Warning
			return merge([]Finding{finding, failure})
		}
	}
	return failure
}

func (w *walk) ports(ctx context.Context) (Finding, error) {
	return w.onLegs(func(l *leg) (Finding, error) {
		return w.anyInstance(l, func(e *api.ServiceEntry) Finding { return w.checkPort(ctx, e, l.chosen.Service) }), nil
	})
}

func (w *walk) checkPort(ctx context.Context, e *api.ServiceEntry, service string) Finding {
	p, at := w.probe(ctx, e, service), meshAddress(e).address
	switch {
	case p.dialErr != nil:
		return w.unreached(p, e, service)
	case p.tlsErr != nil:
		return found(Failed, "what listens at %s does not speak the mesh's TLS: %v", at, p.tlsErr).cure("free that port; %s", restart(e))
	case p.sequel == rejected:
		return found(Failed, "%s at %s refuses %s after the handshake; it does so under HTTP permissions if it decides for whole connections", service, at, w.source).
			cure("legate intention create -allow -replace %s %s; if that is in place, %s", word(w.source), word(service), restart(e))
	}
	finding := found(OK, "%s answers at %s", service, at)
	if isSidecar(e) {
		finding = w.behindSidecar(ctx, p, e, service)
	}
	if p.relayed {
		return w.onlyRelayed(finding, e)
	}
	return finding
}

// onlyRelayed amends the finding on an instance that only the relay reaches, which Envoy cannot use.
func (w *walk) onlyRelayed(finding Finding, e *api.ServiceEntry) Finding {
	finding.Detail += fmt.Sprintf(" (through the relay, since %s cannot dial it)", w.Node)
	if !finding.passed() {
		return finding
	}
	// The dial that failed says nothing of the way from any other node.
	near := slices.DeleteFunc(slices.Clone(w.callers), func(caller *api.ServiceEntry) bool { return caller.Node.Node != w.Node })
	envoys := slices.DeleteFunc(slices.Clone(near), func(caller *api.ServiceEntry) bool { return !w.IsEnvoy(caller.Service.ID) })
	switch far := slices.IndexFunc(w.callers, isSidecar); {
	case len(envoys) > 0:
		if finding.Status = Warning; len(envoys) == len(near) {
			finding.Status = Failed
		}
		finding.Detail += fmt.Sprintf("; but %s is an Envoy, which does not relay", envoys[0].Service.ID)
		return finding.cure("open %s in the firewall, or run the built-in proxy %s", meshAddress(e).address, startSidecar(envoys[0]))
	case len(near) == 0 && far >= 0:
		finding.Status = Warning
		finding.Detail += fmt.Sprintf("; if the sidecar of %s is an Envoy, which does not relay, it needs a direct way", w.source)
		return finding.cure("run this again on %s", w.callers[far].Node.Node)
	}
	return finding
}

// unreached explains an instance that answered neither directly nor through the relay.
func (w *walk) unreached(p probe, e *api.ServiceEntry, service string) Finding {
	at, node := meshAddress(e).address, e.Node.Node
	switch fault := tunnel.FaultOf(p.relayErr); {
	case fault == tunnel.Denied && node != w.Node:
		return found(Unknown, "the mesh port of %s does not answer from %s (%v), and this token may not try the relay", service, w.Node, p.dialErr).cure("%s", w.asSource())
	case fault == tunnel.NotListening, isRefused(p.dialErr) && (node == w.Node || fault == tunnel.NoTarget):
		return found(Failed, "nothing listens at %s, the mesh port of %s on %s", at, service, node).cure("%s", restart(e))
	}
	return found(Failed, "the mesh port of %s does not answer from %s: %v; nor through the relay: %v", service, w.Node, p.dialErr, p.relayErr).
		cure("open %s in the firewall, or register %s with an address that can be reached", at, e.Service.ID)
}

// behindSidecar asks the service itself on its own node. Elsewhere, only its sidecar can tell.
func (w *walk) behindSidecar(ctx context.Context, p probe, e *api.ServiceEntry, service string) Finding {
	proxy, node := e.Service.Proxy, e.Node.Node
	behind := localAddress(proxy.LocalServiceAddress, proxy.LocalServicePort, proxy.LocalServiceSocketPath)
	finding := found(OK, "the sidecar of %s answers at %s on %s", service, meshAddress(e).address, node)
	switch local := node == w.Node; {
	case local && behind.knock(ctx) != nil, !local && p.sequel == hungUp:
		return found(Failed, "the sidecar on %s answers, but %s does not listen behind it, on its port %s", node, service, behind.address).
			cure("on %s: start %s there, or register it with its real port: legate services register FILE", node, service)
	case !local && p.sequel == unseen:
		finding.Status, finding.Detail = Warning, finding.Detail+", but does not show whether "+service+" listens behind it"
		if finding.Cure = "run this again on " + node; w.leaf == nil {
			finding.Cure = w.asSource()
		}
	}
	return finding
}

func (w *walk) asSource() string {
	return "run this again with -token and a token that has service:write on " + word(w.source)
}
