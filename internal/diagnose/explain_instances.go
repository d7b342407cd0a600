package diagnose

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/apiclient"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/tunnel"
)

// barringCheck returns the check that keeps traffic from an instance, or nil.
func barringCheck(e *api.ServiceEntry) *api.HealthCheck {
	barring := []string{api.HealthCritical}
	if weights := e.Service.Weights; weights.Passing > 0 && weights.Warning == 0 {
		barring = append(barring, api.HealthWarning)
	}
	for _, status := range barring {
		if i := slices.IndexFunc(e.Checks, func(c *api.HealthCheck) bool { return c.Status == status }); i >= 0 {
			return e.Checks[i]
		}
	}
	return nil
}

func usable(entries []*api.ServiceEntry) []*api.ServiceEntry {
	return slices.DeleteFunc(slices.Clone(entries), func(e *api.ServiceEntry) bool { return barringCheck(e) != nil })
}

func isSidecar(e *api.ServiceEntry) bool { return e.Service.Kind == api.ServiceKindConnectProxy }

func startSidecar(e *api.ServiceEntry) string {
	if id := e.Service.Proxy.DestinationServiceID; id != "" {
		return fmt.Sprintf("on %s: legate connect proxy -sidecar-for %s", e.Node.Node, word(id))
	}
	return fmt.Sprintf("on %s: legate connect proxy -proxy-id %s", e.Node.Node, word(e.Service.ID))
}

// unhealthy explains the barring check of e, one of the instances that are called what.
func unhealthy(what string, e *api.ServiceEntry) Finding {
	check, node := barringCheck(e), e.Node.Node
	output := fmt.Sprintf("%.200s", strings.Join(strings.Fields(cmp.Or(check.Output, check.Notes)), " "))
	finding := found(Failed, "no %s is healthy: on %s, the check %q is %s", what, node, check.Name, check.Status)
	if check.Status == api.HealthWarning {
		finding.Detail += ", for which its weight is 0"
	}
	if output != "" {
		finding.Detail += " (" + output + ")"
	}
	switch {
	case check.CheckID == model.NodeAliveCheck:
		finding.Detail = fmt.Sprintf("no %s is healthy: the agent on %s is down", what, node)
		return finding.cure("on %s: start its agent, then run legate doctor", node)
	case check.CheckID == api.NodeMaint:
		finding.Detail = fmt.Sprintf("no %s is healthy: the node %s is in maintenance (%s)", what, node, output)
		return finding.cure("on %s: legate maint -disable", node)
	case strings.HasPrefix(check.CheckID, api.ServiceMaintPrefix):
		finding.Detail = fmt.Sprintf("no %s is healthy: %s on %s is in maintenance (%s)", what, e.Service.ID, node, output)
		return finding.cure("on %s: legate maint -disable -service %s", node, word(e.Service.ID))
	case isSidecar(e) && check.ServiceID != "" && check.Type != "alias":
		return finding.cure("%s", startSidecar(e))
	case check.Type == "ttl":
		return finding.cure("on %s: mend the service, which must report in time: curl -X PUT localhost:8500/v1/agent/check/pass/%s", node, word(check.CheckID))
	}
	return finding.cure("on %s: mend what the check probes, and watch it with: legate watch -type checks -service %s", node, word(e.Service.Service))
}

func (w *walk) health(ctx context.Context) (Finding, error) {
	return w.eachLeg(func(service string) (Finding, error) {
		entries, hidden, err := w.instances(ctx, "service", service, "")
		switch healthy := len(usable(entries)); {
		case err != nil:
			return Finding{}, err
		case healthy > 0:
			return found(OK, "%d of %s of %s healthy", healthy, count(len(entries), "instance"), service), nil
		case hidden:
			return hiddenFinding(service), nil
		case len(entries) > 0:
			return unhealthy("instance of "+service, entries[0]), nil
		}
		if proxies, _, err := w.instances(ctx, "connect", service, ""); err != nil || len(proxies) > 0 {
			return found(OK, "%s is registered only through its proxies", service), err
		}
		return found(Failed, "config entries send calls for %s to %s, which is not registered", w.destination, service).
			cure("legate run -service %s -port PORT -- COMMAND", word(service)), nil
	})
}

// noSidecar reports a service that is not in the mesh.
func noSidecar(service string) Finding {
	return found(Failed, "%s has no sidecar, and is not mesh-native", service).
		cure("add `connect { sidecar_service {} }` to its registration, then: legate connect proxy -sidecar-for %s", word(service))
}

func (w *walk) sidecars(ctx context.Context) (Finding, error) {
	switch {
	case len(w.callers) == 0 && w.callersHidden:
		return hiddenFinding(w.source), nil
	case len(w.callers) == 0:
		return noSidecar(w.source), nil
	}
	called, err := w.eachLeg(func(service string) (Finding, error) {
		entries, hidden, err := w.instances(ctx, "connect", service, "")
		switch healthy := usable(entries); {
		case err != nil:
			return Finding{}, err
		case len(healthy) > 0:
			return found(OK, "%s has %s", service, describeProxies(healthy)), nil
		case hidden:
			return hiddenFinding(service), nil
		case len(entries) > 0:
			return unhealthy("sidecar of "+service, entries[0]), nil
		}
		return noSidecar(service), nil
	})
	if called.Status == OK {
		called.Detail = fmt.Sprintf("%s has %s; %s", w.source, describeProxies(w.callers), called.Detail)
	}
	return called, err
}

func describeProxies(entries []*api.ServiceEntry) string {
	if slices.ContainsFunc(entries, isSidecar) {
		return count(len(entries), "sidecar")
	}
	return count(len(entries), "native instance")
}

// upstreamOf returns the upstream by which a sidecar reaches the destination, or nil.
func (w *walk) upstreamOf(ctx context.Context, sidecar *api.ServiceEntry) *api.Upstream {
	for _, u := range sidecar.Service.Proxy.Upstreams {
		if u.DestinationType != api.UpstreamDestTypePreparedQuery && u.DestinationName == w.destination {
			return &u
		}
	}
	for _, u := range sidecar.Service.Proxy.Upstreams {
		if u.DestinationType != api.UpstreamDestTypePreparedQuery {
			continue
		}
		// A query that fails, or finds nothing, leads nowhere.
		result, _, _ := apiclient.Get[api.PreparedQueryExecuteResponse](ctx, w.API, "/v1/query/"+u.DestinationName+"/execute", "connect=true&limit=1")
		if result.Service == w.destination && len(result.Nodes) > 0 {
			return &u
		}
	}
	return nil
}

// upstream checks that the source has a way out, and that something listens there.
func (w *walk) upstream(ctx context.Context) (Finding, error) {
	if slices.ContainsFunc(w.callers, func(e *api.ServiceEntry) bool { return !isSidecar(e) }) {
		return found(OK, "%s is mesh-native, so it dials %s itself", w.source, w.destination), nil
	}
	var failure Finding
	for _, sidecar := range w.callers[:min(len(w.callers), maxProbes)] {
		finding := w.checkUpstream(ctx, sidecar)
		if finding.Status == OK && failure.Status != "" {
			failure.Status = Warning
			return merge([]Finding{finding, failure}), nil
		} else if finding.Status == OK {
			return finding, nil
		}
		failure = cmp.Or(failure, finding)
	}
	return failure, nil
}

func (w *walk) checkUpstream(ctx context.Context, sidecar *api.ServiceEntry) Finding {
	u, node := w.upstreamOf(ctx, sidecar), sidecar.Node.Node
	switch {
	case u == nil:
		return found(Failed, "the sidecar of %s on %s has no upstream for %s", w.source, node, w.destination).
			cure("add `upstreams { destination_name = %q, local_bind_port = PORT }` to its sidecar_service's proxy, then: legate services register FILE", w.destination)
	case u.DestinationPeer != "" || u.Datacenter != "" && !strings.EqualFold(u.Datacenter, w.Datacenter):
		return found(Failed, "the upstream for %s names another datacenter or cluster, which Legate cannot reach", w.destination).
			cure("remove datacenter and destination_peer from that upstream, then: legate services register FILE")
	}
	local := localAddress(u.LocalBindAddress, u.LocalBindPort, u.LocalBindSocketPath)
	if node == w.Node {
		if err := local.knock(ctx); err != nil {
			return found(Failed, "the sidecar of %s is not running: nothing listens on its upstream port %s", w.source, local.address).cure("%s", startSidecar(sidecar))
		}
	} else if check := barringCheck(sidecar); check != nil && (check.CheckID == model.NodeAliveCheck || check.Type == "tcp" && check.ServiceID != "") {
		return unhealthy("sidecar of "+w.source, sidecar)
	} else if w.refuses(ctx, sidecar) {
		return found(Failed, "the sidecar of %s on %s is not running: its port refuses connections", w.source, node).cure("%s", startSidecar(sidecar))
	}
	return found(OK, "%s reaches %s at %s on %s", w.source, w.destination, local.address, node)
}

// refuses reports whether a sidecar's mesh port is closed. Behind NAT its address
// may be another machine's, so its own agent has the last word.
func (w *walk) refuses(ctx context.Context, sidecar *api.ServiceEntry) bool {
	direct := meshAddress(sidecar).knock(ctx)
	if direct == nil {
		return false
	}
	conn, err := w.openRelay(ctx, sidecar)
	if err == nil {
		_ = conn.Close()
		return false
	}
	return tunnel.FaultOf(err) == tunnel.NotListening || isRefused(direct)
}
