package diagnose

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/apiclient"
	"github.com/legate-mesh/legate/internal/link"
	"github.com/legate-mesh/legate/internal/model"
)

// The checks of the way from this command to its agent.

func (v *visit) settings(context.Context) (findings []Finding) {
	var err error
	if v.api, err = apiclient.Resolve(v.Settings, v.Getenv); err != nil {
		return []Finding{found(Failed, "%v", err).cure("correct that flag, or its LEGATE_ or CONSUL_ variable")}
	}
	for _, name := range []string{"HTTP_ADDR", "HTTP_TOKEN", "CACERT"} {
		if ours, theirs := v.Getenv("LEGATE_"+name), v.Getenv("CONSUL_"+name); ours != "" && theirs != "" && ours != theirs {
			findings = append(findings, found(Warning, "LEGATE_%[1]s and CONSUL_%[1]s differ: this command uses the first, and Consul's clients the second", name).
				cure("unset one of them"))
		}
	}
	files, secure := v.api.TLSConfig, v.api.Scheme == "https"
	switch {
	case !secure && files.CAFile+files.CAPath+files.CertFile != "":
		findings = append(findings, found(Warning, "TLS files are set, but have no effect: the address is plain HTTP").cure("start the address with https://, and name the HTTPS port"))
	case secure && files.InsecureSkipVerify:
		findings = append(findings, found(Warning, "the agent's certificate is not verified").cure("unset HTTP_SSL_VERIFY, and give its CA with -ca-file or LEGATE_CACERT"))
	case !secure && v.api.Token != "" && !isLocal(v.api.Address):
		findings = append(findings, found(Warning, "the token crosses the network in plain text").cure("use an https:// address"))
	}
	return orElse(findings, "the agent is at %s", apiclient.BaseURL(v.api))
}

// isLocal reports whether only this machine can reach an address, which may have a scheme and a port.
func isLocal(address string) bool {
	if strings.HasPrefix(address, "unix://") {
		return true
	}
	host := strings.TrimPrefix(address, "tcp://")
	if bare, _, err := net.SplitHostPort(host); err == nil {
		host = bare
	}
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}

func (v *visit) connection(ctx context.Context) []Finding {
	response, err := apiclient.Do(ctx, v.api, http.MethodGet, "/v1/agent/version", "", nil)
	if unreachable, ok := errors.AsType[*apiclient.UnreachableError](err); ok {
		return []Finding{found(Failed, "cannot reach the agent: %v", unreachable.Err).cure("%s", unreachable.Cure)}
	} else if err != nil {
		return []Finding{found(Failed, "cannot reach the agent: %v", err).cure("check the address in -http-addr or LEGATE_HTTP_ADDR, and any firewall on the way")}
	}
	defer func() { _ = response.Body.Close() }()
	v.contact = response
	err = apiclient.Failure(response)
	switch status := response.StatusCode; {
	case response.Header.Get("X-Consul-Default-ACL-Policy") != "" && err == nil:
	case status == http.StatusBadRequest && v.api.Scheme == "http":
		return []Finding{found(Failed, "that port expects HTTPS: %s", textOf(err)).cure("start the address with https://")}
	case status >= http.StatusBadGateway:
		return []Finding{found(Failed, "an ingress answers %s in the agent's place", response.Status).cure("check that the servers are up, and that its upstream is their HTTP port")}
	default:
		return []Finding{found(Failed, "what answers there (%s) is not a Legate agent", response.Status).
			cure("check the address's port and path prefix; an ingress must strip that prefix, and must not redirect or ask for a login")}
	}
	v.self, _, v.selfErr = apiclient.Get[*agentSelf](ctx, v.api, "/v1/agent/self", "")
	if v.self == nil {
		return []Finding{found(OK, "an agent answers")}
	}
	return []Finding{found(OK, "%s answers, with Legate %s", v.self.Config.NodeName, v.self.Config.LegateVersion)}
}

func (v *visit) token(ctx context.Context) []Finding {
	token, _, err := apiclient.Get[api.ACLToken](ctx, v.api, "/v1/acl/token/self", "stale")
	switch status := apiclient.Status(err); {
	case status == http.StatusUnauthorized:
		return []Finding{found(OK, "ACLs are off, so none is needed")}
	case status == http.StatusForbidden && strings.Contains(err.Error(), "must be bootstrapped"):
		return []Finding{found(Failed, "ACLs are on, and have not been bootstrapped").cure("legate acl bootstrap")}
	case status == http.StatusForbidden && v.api.Token == "":
		return []Finding{found(Warning, "ACLs are on, and no token is set").cure("export LEGATE_HTTP_TOKEN=SECRET, or use -token-file")}
	case status == http.StatusForbidden:
		return []Finding{found(Failed, "the token is unknown: it was deleted, has expired, or is another cluster's").
			cure("set LEGATE_HTTP_TOKEN to a token's SecretID, not its AccessorID; legate acl token create makes one")}
	case err != nil:
		return unchecked(err)
	case token.ExpirationTime != nil && time.Until(*token.ExpirationTime) < time.Hour:
		return []Finding{found(Warning, "the token expires in %s", time.Until(*token.ExpirationTime).Round(time.Second)).cure("legate login, or legate acl token create")}
	}
	return []Finding{found(OK, "the token is %s", token.AccessorID)}
}

// behindIngress reports whether there is any sign of something between this command and the agent.
func (v *visit) behindIngress() bool {
	if v.api.PathPrefix != "" || v.contact.Header.Get("Server") != "" || v.contact.Header.Get("Via") != "" {
		return true
	}
	_, port, err := net.SplitHostPort(v.api.Address)
	if err != nil {
		return !isLocal(v.api.Address) // port 80 or 443
	}
	return v.self != nil && port != strconv.Itoa(v.self.DebugConfig.HTTPPort) && port != strconv.Itoa(v.self.DebugConfig.HTTPSPort)
}

// idlePath is a read that any token may block on, and whose answer never changes.
const idlePath = "/v1/session/info/" + model.AnonymousAccessor

func (v *visit) ingress(ctx context.Context) (findings []Finding) {
	if !v.behindIngress() {
		return []Finding{found(OK, "there is none in between")}
	}
	if fault, ok := errors.AsType[*link.Diagnosis](link.Probe(ctx, v.api.HttpClient.Transport, apiclient.BaseURL(v.api).String())); ok {
		findings = append(findings, found(Failed, "nodes cannot link through it: got %s, so %s", fault.Got, fault.Cause).cure("%s", fault.Fix))
	} else {
		findings = append(findings, found(OK, "it passes WebSockets"))
	}
	if v.Idle <= 0 {
		return findings
	}
	began := time.Now()
	_, header, err := apiclient.Get[[]api.SessionEntry](ctx, v.api, idlePath, fmt.Sprintf("index=%d&wait=%s", uint64(math.MaxUint64), v.Idle))
	switch {
	case err == nil:
		return append(findings, found(OK, "it lets a request be idle for %s", v.Idle))
	case header.Get("X-Consul-Default-ACL-Policy") != "": // the agent's own error
		return append(findings, unchecked(err)...)
	}
	return append(findings, found(Warning, "its idle timeout cuts a request after %s: links and forwards are fine, but blocking queries through it fail", time.Since(began).Round(time.Second)).
		cure("raise it to 11 minutes; in nginx, set proxy_read_timeout 11m"))
}
