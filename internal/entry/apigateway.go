package entry

import (
	"cmp"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/chain"
)

func prepareAPIGateway(e *api.APIGatewayConfigEntry) error {
	type address struct {
		host string
		port int
	}
	names, addresses := seen[string]{}, seen[address]{}
	return cmp.Or(
		serviceName("Name", e.Name),
		in("TLS", checkGatewayTLS(&e.TLS)),
		optional("Defaults", e.Defaults, checkUpstreamLimits),
		refuse(len(e.Listeners) == 0, "Listeners must hold at least one listener"),
		each("Listeners", e.Listeners, func(l *api.APIGatewayListener) error {
			return cmp.Or(
				refuse(names.again(l.Name), "Name is that of an earlier listener"),
				refuse(addresses.again(address{l.Hostname, l.Port}), "Hostname and Port are those of an earlier listener"),
				prepareAPIListener(l),
			)
		}),
	)
}

func prepareAPIListener(l *api.APIGatewayListener) error {
	l.Protocol = cmp.Or(strings.ToLower(l.Protocol), chain.TCP)
	if l.Hostname != "" && l.Hostname != Wildcard {
		if err := checkHostPattern("Hostname", l.Hostname); err != nil {
			return err
		}
	}
	return cmp.Or(
		port("Port", l.Port, 1),
		prepareProtocol(&l.Protocol),
		refuse(l.Hostname != "" && l.Protocol == chain.TCP, "Hostname needs an HTTP-based Protocol"),
		in("TLS", checkTLSVersions(l.TLS.MinVersion, l.TLS.MaxVersion, l.TLS.CipherSuites)),
		each("TLS.Certificates", l.TLS.Certificates, referenceTo(api.InlineCertificate, api.FileSystemCertificate)),
	)
}

// referenceTo prepares a reference to an entry of one of the kinds. The first is the default.
func referenceTo(kinds ...string) func(*api.ResourceReference) error {
	return func(r *api.ResourceReference) error {
		r.Kind = cmp.Or(r.Kind, kinds[0])
		return cmp.Or(required("Name", r.Name), oneOf("Kind", r.Kind, kinds...))
	}
}

func prepareTCPRoute(e *api.TCPRouteConfigEntry) error {
	return cmp.Or(
		each("Parents", e.Parents, referenceTo(api.APIGateway)),
		refuse(len(e.Services) > 1, "Services may hold only one service"),
		each("Services", e.Services, func(s *api.TCPService) error { return checkRouteService(s.Name, s.Limits) }),
	)
}

func checkRouteService(name string, limits *api.UpstreamLimits) error {
	return cmp.Or(required("Name", name), serviceName("Name", name), optional("Limits", limits, checkUpstreamLimits))
}

func prepareHTTPRoute(e *api.HTTPRouteConfigEntry) error {
	for _, host := range e.Hostnames {
		if err := checkHostPattern("Hostnames", host); err != nil && host != Wildcard {
			return err
		}
	}
	return cmp.Or(
		each("Parents", e.Parents, referenceTo(api.APIGateway)),
		each("Rules", e.Rules, func(rule *api.HTTPRouteRule) error {
			return cmp.Or(
				checkFilters(rule.Filters, rule.ResponseFilters),
				each("Matches", rule.Matches, prepareGatewayMatch),
				each("Services", rule.Services, func(s *api.HTTPService) error {
					return cmp.Or(checkRouteService(s.Name, s.Limits), notNegative("Weight", s.Weight), checkFilters(s.Filters, s.ResponseFilters))
				}),
			)
		}),
	)
}

func prepareGatewayMatch(m *api.HTTPMatch) error {
	m.Method = api.HTTPMatchMethod(strings.ToUpper(string(m.Method)))
	if m.Path.Match != api.HTTPPathMatchRegularExpression {
		if err := checkRooted("Path.Value", m.Path.Value); err != nil {
			return err
		}
	}
	return cmp.Or(
		oneOf("Method", string(m.Method), httpMethods...),
		in("Path", checkComparison(m.Path.Match, m.Path.Value, "exact", "prefix", "regex")),
		each("Headers", m.Headers, func(h *api.HTTPHeaderMatch) error {
			return cmp.Or(checkMatchedHeader(h.Name), checkComparison(h.Match, h.Value, "exact", "prefix", "present", "regex", "suffix"))
		}),
		each("Query", m.Query, func(q *api.HTTPQueryMatch) error {
			return cmp.Or(required("Name", q.Name), checkComparison(q.Match, q.Value, "exact", "present", "regex"))
		}),
	)
}

func checkComparison[T ~string](match T, value string, allowed ...T) error {
	if match == "regex" {
		return checkRegex("Value", value)
	}
	return oneOf("Match", match, allowed...)
}

func checkFilters(request api.HTTPFilters, response api.HTTPResponseFilters) error {
	headers := func(f *api.HTTPHeaderFilter) error {
		return checkHeaderChanges(&api.HTTPHeaderModifiers{Add: f.Add, Set: f.Set, Remove: f.Remove})
	}
	retries, timeouts := valueOf(request.RetryFilter), valueOf(request.TimeoutFilter)
	return cmp.Or(
		each("Filters.Headers", request.Headers, headers),
		each("ResponseFilters.Headers", response.Headers, headers),
		in("Filters.RetryFilter", checkRetries(retries.RetryOn, retries.RetryOnStatusCodes)),
		notNegative("Filters.TimeoutFilter.RequestTimeout", timeouts.RequestTimeout),
		notNegative("Filters.TimeoutFilter.IdleTimeout", timeouts.IdleTimeout),
	)
}
