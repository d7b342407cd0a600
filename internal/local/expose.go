package local

import (
	"cmp"
	"context"
	"hash/fnv"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/freeform"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
	"github.com/legate-mesh/legate/internal/watch"
)

const grpcHealthPath = "/grpc.health.v1.Health/Check"

// exposure sends a service's HTTP and gRPC checks through its proxy, where that
// has Expose.Checks: the agent may have no other way into the service's network.
// It is derived from the registry and never stored. monitor.mu guards it.
type exposure struct {
	proxies map[string][]string     // by the ID of their destination, sorted; the first counts
	checks  map[string]exposedCheck // by the check's ID
	taken   map[int]bool            // their ports
	central map[string]*centralExposure
	changed watch.Value[struct{}]
}

type exposedCheck struct {
	proxy string // its ID
	host  string // where the agent reaches it
	path  api.ExposePath
}

// centralExposure follows whether config entries turn Expose.Checks on for a service's proxy.
type centralExposure struct {
	topic state.Topic
	on    bool
	stop  context.CancelFunc
}

// ExposedChecks returns the paths that a proxy must serve for its service's
// checks, and a channel that is closed when they may have changed.
func (s *State) ExposedChecks(proxyID string) ([]api.ExposePath, <-chan struct{}) {
	m := s.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	_, changed := m.exposure.changed.Get()
	var paths []api.ExposePath
	if destination := destinationOf(m.registry.service(proxyID)); destination != "" {
		for entry := range m.registry.checksOf(destination) {
			if exposed := m.exposure.checks[entry.id()]; exposed.proxy == proxyID {
				paths = append(paths, exposed.path)
			}
		}
	}
	return paths, changed
}

// destinationOf returns the ID of the service that a proxy stands for, or "".
func destinationOf(entry *serviceEntry) string {
	if entry == nil || entry.Written.Kind != api.ServiceKindConnectProxy {
		return ""
	}
	return entry.Written.Proxy.DestinationServiceID
}

// replaceProxy takes a change of any service, and returns those whose proxies it changes.
func (e *exposure) replaceProxy(before, after *serviceEntry) (destinations []string) {
	if id := destinationOf(before); id != "" {
		e.proxies[id] = slices.DeleteFunc(e.proxies[id], func(proxy string) bool { return proxy == before.Written.ID })
		if destinations = append(destinations, id); len(e.proxies[id]) == 0 {
			delete(e.proxies, id)
		}
	}
	if id := destinationOf(after); id != "" {
		e.proxies[id] = append(e.proxies[id], after.Written.ID)
		slices.Sort(e.proxies[id])
		destinations = append(destinations, id)
	}
	return destinations
}

// withdraw ends a check's exposure, if it has one.
func (e *exposure) withdraw(checkID string) {
	if old, found := e.checks[checkID]; found {
		delete(e.checks, checkID)
		delete(e.taken, old.path.ListenerPort)
		e.changed.Set(struct{}{})
	}
}

// exposeLocked brings the exposure of a service's checks up to date, and restarts those that it changes.
func (m *monitor) exposeLocked(serviceID string) {
	e := &m.exposure
	if len(e.proxies[serviceID]) == 0 && len(e.checks)+len(e.central) == 0 || m.stopped {
		return
	}
	proxy := m.exposingProxyLocked(serviceID)
	for entry := range m.registry.checksOf(serviceID) {
		id := entry.id()
		old, next := e.checks[id], exposedCheck{}
		if path, ok := exposablePath(&entry.Definition); ok && proxy != nil {
			if path.ListenerPort = m.portForLocked(id, proxy); path.ListenerPort != 0 {
				next = exposedCheck{proxy: proxy.ID, host: hostOf(proxy), path: path}
			}
		}
		if next == old {
			continue
		}
		e.withdraw(id)
		if next.proxy != "" {
			e.checks[id], e.taken[next.path.ListenerPort] = next, true
			e.changed.Set(struct{}{})
		}
		live := m.checks[id]
		m.retireLocked(live)
		m.replaceLocked(live, entry)
		m.backlog.checks[id] = true
		m.syncDue.raise()
	}
}

// exposingProxyLocked returns nil if the service's checks go straight to it. It
// follows the config entries for just as long as they could change that.
func (m *monitor) exposingProxyLocked(serviceID string) *model.Service {
	var proxy *model.Service
	if ids := m.exposure.proxies[serviceID]; len(ids) > 0 {
		proxy = m.registry.service(ids[0]).Written
	}
	var topic state.Topic
	if proxy != nil && !proxy.Proxy.Expose.Checks && m.config.CentralDefaults && m.hasExposableLocked(serviceID) {
		topic = state.DefaultsTopic(proxy)
	}
	central := m.exposure.central[serviceID]
	if central != nil && central.topic != topic {
		central.stop()
		delete(m.exposure.central, serviceID)
	}
	if topic != (state.Topic{}) && m.exposure.central[serviceID] == nil {
		// What was known stands until the new subscription says otherwise.
		m.followCentralLocked(serviceID, proxy, &centralExposure{topic: topic, on: central != nil && central.on})
	}
	if central = m.exposure.central[serviceID]; proxy != nil && (proxy.Proxy.Expose.Checks || central != nil && central.on) {
		return proxy
	}
	return nil
}

func (m *monitor) hasExposableLocked(serviceID string) bool {
	for entry := range m.registry.checksOf(serviceID) {
		if _, ok := exposablePath(&entry.Definition); ok {
			return true
		}
	}
	return false
}

func (m *monitor) followCentralLocked(serviceID string, proxy *model.Service, central *centralExposure) {
	ctx, stop := context.WithCancel(context.Background())
	central.stop, m.exposure.central[serviceID] = stop, central
	m.running.Go(func() {
		m.config.follow(ctx, central.topic, func(view *state.View) {
			on := view.WithDefaults(proxy).Proxy.Expose.Checks
			m.mu.Lock()
			defer m.mu.Unlock()
			if ctx.Err() == nil && on != central.on {
				central.on = on
				m.exposeLocked(serviceID)
			}
		}, func(err error) {
			m.config.Logger.Debug("cannot read whether config entries expose a service's checks", "service", serviceID, "error", err)
		})
	})
}

// portForLocked returns a check's port, or a free one, or 0. The search starts from
// the check's ID, so that a check mostly keeps its port through a restart of the agent.
func (m *monitor) portForLocked(checkID string, proxy *model.Service) int {
	if exposed, found := m.exposure.checks[checkID]; found {
		return exposed.path.ListenerPort
	}
	first, count := m.config.ExposeMinPort, m.config.ExposeMaxPort-m.config.ExposeMinPort+1
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(checkID))
	for i := 0; first > 0 && i < count; i++ {
		port := first + (int(hash.Sum32()>>1)+i)%count
		listed := slices.ContainsFunc(proxy.Proxy.Expose.Paths, func(p api.ExposePath) bool { return p.ListenerPort == port })
		if !m.exposure.taken[port] && !listed {
			return port
		}
	}
	m.config.Logger.Warn("a check goes straight to its service: no port is free between ports.expose_min_port and ports.expose_max_port", "check", checkID)
	return 0
}

// exposablePath leaves out checks over TLS, since an exposed port speaks plain text.
func exposablePath(def *model.CheckDefinition) (path api.ExposePath, ok bool) {
	var port string
	switch def.Type() {
	case model.CheckHTTP:
		target, err := url.Parse(def.HTTP)
		if err != nil || target.Scheme != "http" {
			return path, false
		}
		path.Path, path.Protocol, port = cmp.Or(target.EscapedPath(), "/"), "http", cmp.Or(target.Port(), "80")
	case model.CheckGRPC:
		address, _, _ := strings.Cut(def.GRPC, "/")
		_, port, _ = net.SplitHostPort(address)
		path.Path, path.Protocol = grpcHealthPath, "http2"
	}
	path.LocalPathPort, _ = strconv.Atoi(port)
	path.ParsedFromCheck = true
	return path, path.LocalPathPort > 0 && !def.GRPCUseTLS
}

func hostOf(proxy *model.Service) string {
	settings, _ := freeform.Decode[struct{ BindAddress string }](proxy.Proxy.Config) // the proxy reports a wrong value
	if settings.BindAddress != "" && !net.ParseIP(settings.BindAddress).IsUnspecified() {
		return settings.BindAddress
	}
	return cmp.Or(proxy.Address, "127.0.0.1")
}

// probed returns def, aimed at its proxy if it is exposed.
func (e *exposure) probed(def *model.CheckDefinition) *model.CheckDefinition {
	exposed, found := e.checks[def.CheckID()]
	if !found {
		return def
	}
	aimed, address := *def, net.JoinHostPort(exposed.host, strconv.Itoa(exposed.path.ListenerPort))
	if _, service, named := strings.Cut(def.GRPC, "/"); named {
		aimed.GRPC = address + "/" + service
	} else if def.GRPC != "" {
		aimed.GRPC = address
	} else if target, err := url.Parse(def.HTTP); err == nil {
		target.Host = address
		aimed.HTTP = target.String()
	}
	return &aimed
}
