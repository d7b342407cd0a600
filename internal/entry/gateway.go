package entry

import (
	"cmp"
	"fmt"
	"net"
	"regexp"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/chain"
)

var hostName = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,63}(\.[a-zA-Z0-9_-]{1,63})*\.?$`)

func isHostName(name string) bool { return len(name) <= 254 && hostName.MatchString(name) }

// checkHostPattern accepts a host name whose first label may be the wildcard.
func checkHostPattern(field, pattern string) error {
	if isHostName(strings.TrimPrefix(pattern, "*.")) {
		return nil
	}
	return fmt.Errorf("%s: %.200q is not a host name; only a whole first label may be the wildcard", field, pattern)
}

func prepareIngressGateway(e *api.IngressGatewayConfigEntry) error {
	// Consul's clients expect all three limits in Defaults.
	if d := e.Defaults; d != nil {
		for _, limit := range []**uint32{&d.MaxConnections, &d.MaxPendingRequests, &d.MaxConcurrentRequests} {
			*limit = new(valueOf(*limit))
		}
	}
	ports := seen[int]{}
	return cmp.Or(
		serviceName("Name", e.Name),
		in("TLS", checkGatewayTLS(&e.TLS)),
		optional("Defaults.PassiveHealthCheck", valueOf(e.Defaults).PassiveHealthCheck, checkPassiveHealth),
		each("Listeners", e.Listeners, func(l *api.IngressListener) error {
			return cmp.Or(refuse(ports.again(l.Port), fmt.Sprintf("Port %d is declared on two listeners", l.Port)), prepareIngressListener(l))
		}),
	)
}

func prepareIngressListener(l *api.IngressListener) error {
	l.Protocol = cmp.Or(strings.ToLower(l.Protocol), chain.TCP)
	isHTTP := chain.IsHTTP(l.Protocol)
	services, hosts := seen[string]{}, seen[string]{}
	return cmp.Or(
		port("Port", l.Port, 1),
		prepareProtocol(&l.Protocol),
		optional("TLS", l.TLS, checkGatewayTLS),
		refuse(len(l.Services) == 0, "Services must hold at least one service"),
		refuse(len(l.Services) > 1 && !isHTTP, "Services may hold several services only with an HTTP-based Protocol"),
		each("Services", l.Services, func(s *api.IngressService) error {
			return cmp.Or(
				servicePattern("Name", s.Name),
				refuse(services.again(s.Name), "Name is already on this listener"),
				refuse(!isHTTP && s.Name == Wildcard, "Name may be the wildcard only with an HTTP-based Protocol"),
				refuse(len(s.Hosts) > 0 && (!isHTTP || s.Name == Wildcard), "Hosts needs an HTTP-based Protocol and a service by name"),
				checkIngressHosts(s.Hosts, hosts),
				refuse(!isHTTP && (s.RequestHeaders != nil || s.ResponseHeaders != nil), "RequestHeaders and ResponseHeaders need an HTTP-based Protocol"),
				checkBothHeaderChanges(s.RequestHeaders, s.ResponseHeaders),
				optional("PassiveHealthCheck", s.PassiveHealthCheck, checkPassiveHealth),
			)
		}),
	)
}

func checkIngressHosts(hosts []string, taken seen[string]) error {
	for _, host := range hosts {
		if taken.again(strings.ToLower(host)) {
			return fmt.Errorf("Hosts: %.200q is already on this listener", host)
		}
		if name, _, err := net.SplitHostPort(host); err == nil {
			host = name
		}
		if err := checkHostPattern("Hosts", host); err != nil && host != Wildcard {
			return err
		}
	}
	return nil
}

func checkGatewayTLS(c *api.GatewayTLSConfig) error {
	return checkTLSVersions(c.TLSMinVersion, c.TLSMaxVersion, c.CipherSuites)
}

func prepareTerminatingGateway(e *api.TerminatingGatewayConfigEntry) error {
	listed := seen[string]{}
	return cmp.Or(serviceName("Name", e.Name), each("Services", e.Services, func(s *api.LinkedService) error {
		return cmp.Or(
			servicePattern("Name", s.Name),
			refuse(listed.again(strings.ToLower(s.Name)), "Name is that of an earlier service"),
			refuse(s.CertFile+s.KeyFile != "" && count(s.CAFile != "", s.CertFile != "", s.KeyFile != "") != 3,
				"CAFile, CertFile and KeyFile must all be set for mutual TLS"),
		)
	}))
}
