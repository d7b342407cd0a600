package diagnose

import (
	"context"
	"crypto/x509"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/apiclient"
	"github.com/legate-mesh/legate/internal/pki"
)

// agentSelf is what the checks need of /v1/agent/self.
type agentSelf struct {
	Config struct {
		NodeName, LegateVersion string
		Server                  bool
	}
	DebugConfig struct {
		DataDir, BindAddr, EncryptKey, ACLDefaultPolicy string
		HTTPPort, HTTPSPort                             int
		HTTPAddrs, HTTPSAddrs                           []string

		DevMode, ACLsEnabled, EnableRemoteScriptChecks, AutoEncryptTLS bool

		TLS struct{ HTTPS, InternalRPC struct{ VerifyIncoming bool } }
	}
}

// renewalTime is the notice that somebody needs to replace a certificate.
const renewalTime = 14 * 24 * time.Hour

func expiry(what string, left time.Duration) (finding Finding, due bool) {
	if left <= 0 {
		return found(Failed, "%s has expired", what), true
	}
	return found(Warning, "%s expires in %s", what, left.Round(time.Minute)), left < renewalTime
}

func (v *visit) certificates(ctx context.Context) (findings []Finding) {
	check := func(what string, cert *x509.Certificate, cure string) {
		if finding, due := expiry(what, time.Until(cert.NotAfter)); due {
			findings = append(findings, finding.cure("%s", cure))
		}
	}
	const renew = "renew it (legate tls cert create), then: legate reload"
	issued := v.self != nil && v.self.DebugConfig.AutoEncryptTLS // the agent renews that one by itself
	if state := v.contact.TLS; state != nil && !issued {
		check("the HTTPS certificate of "+v.api.Address, state.PeerCertificates[0], renew)
	}
	if own := v.api.Transport.TLSClientConfig; own != nil && len(own.Certificates) > 0 && own.Certificates[0].Leaf != nil {
		check("this command's client certificate", own.Certificates[0].Leaf, "legate tls cert create -cli")
	}
	metrics, _, _ := apiclient.Get[api.MetricsInfo](ctx, v.api, "/v1/agent/metrics", "")
	for _, gauge := range metrics.Gauges {
		if strings.HasSuffix(gauge.Name, ".agent.tls.cert.expiry") && !issued && len(findings) == 0 {
			if finding, due := expiry("a certificate in the agent's TLS files", time.Duration(gauge.Value)*time.Second); due {
				findings = append(findings, finding.cure(renew))
			}
		}
	}
	roots, _, _ := apiclient.Get[api.CARootList](ctx, v.api, "/v1/connect/ca/roots", "stale") // with the mesh off there are none
	for _, root := range roots.Roots {
		if cert, err := pki.ParseCert(root.RootCertPEM); err == nil && root.Active {
			check("the mesh's root", cert, "legate connect ca rotate; the leader also does so by itself before then")
		}
	}
	return orElse(findings, "none that could be seen expires within %d days", renewalTime/(24*time.Hour))
}

func (v *visit) security(context.Context) (findings []Finding) {
	if v.self == nil {
		return unchecked(v.selfErr)
	}
	config := v.self.DebugConfig
	isRemote := func(address string) bool { return !isLocal(address) }
	plain := slices.ContainsFunc(config.HTTPAddrs, isRemote)
	open := plain || v.behindIngress() || slices.ContainsFunc(config.HTTPSAddrs, isRemote) && !config.TLS.HTTPS.VerifyIncoming
	unguarded := !config.ACLsEnabled || config.ACLDefaultPolicy == "allow"
	const turnOnACLs = `set acl { enabled = true, default_policy = "deny" } on every agent, then: legate acl bootstrap`
	warn := func(applies bool, detail, cure string) {
		if applies {
			findings = append(findings, found(Warning, "%s", detail).cure("%s", cure))
		}
	}
	warn(open && !config.ACLsEnabled, "ACLs are off, and the API can be reached from other machines: anyone there may read and change everything", turnOnACLs)
	warn(config.ACLsEnabled && unguarded, "the ACL default policy is allow, so a request with no token may do nearly anything", `set acl.default_policy = "deny"`)
	warn(plain && !v.behindIngress(), "the API is served to other machines in plain HTTP", "set ports.https and a certificate (legate tls cert create), and keep addresses.http on 127.0.0.1")
	warn(v.self.Config.Server && isRemote(config.BindAddr) && !config.ACLsEnabled && config.EncryptKey == "" && !config.TLS.InternalRPC.VerifyIncoming,
		"any machine that reaches the cluster port may join, even as a server", "set encrypt on every agent to the output of: legate keygen")
	if config.EnableRemoteScriptChecks && unguarded {
		finding := found(Warning, "script checks are enabled for the API without ACLs: whoever reaches it can run commands on this machine")
		if open {
			finding.Status = Failed
		}
		findings = append(findings, finding.cure("replace enable_script_checks with enable_local_script_checks"))
	}
	return orElse(findings, "no open or unsafe setting was found")
}
