package entry

import (
	"cmp"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"

	"github.com/hashicorp/consul/api"
)

var tlsVersions = []string{"TLS_AUTO", "TLSv1_0", "TLSv1_1", "TLSv1_2", "TLSv1_3"}

func checkTLSVersions(lowest, highest string, suites []string) error {
	var known []string
	for _, suite := range slices.Concat(tls.CipherSuites(), tls.InsecureCipherSuites()) {
		known = append(known, suite.Name)
	}
	from, to := slices.Index(tlsVersions, lowest), slices.Index(tlsVersions, highest)
	return cmp.Or(
		oneOf("TLSMinVersion", lowest, tlsVersions...),
		oneOf("TLSMaxVersion", highest, tlsVersions...),
		refuse(to > 0 && from > to, "TLSMinVersion is above TLSMaxVersion"),
		refuse(len(suites) > 0 && lowest == "TLSv1_3", "CipherSuites has no effect from TLSv1_3 on: leave it out"),
		allOf("CipherSuites", suites, known...),
	)
}

// maxPrivateKeyLength fits an RSA key of 16,384 bits. Checking a much larger one takes minutes.
const maxPrivateKeyLength = 16 << 10

func prepareInlineCertificate(e *api.InlineCertificateConfigEntry) error {
	if len(e.PrivateKey) > maxPrivateKeyLength {
		return fmt.Errorf("PrivateKey is longer than the fixed limit of %d bytes", maxPrivateKeyLength)
	}
	if _, err := tls.X509KeyPair([]byte(e.Certificate), []byte(e.PrivateKey)); err != nil {
		return fmt.Errorf("Certificate and PrivateKey must be a pair in PEM: %w", err)
	}
	return nil
}

func prepareFileCertificate(e *api.FileSystemCertificateConfigEntry) error {
	return cmp.Or(required("Certificate", e.Certificate), required("PrivateKey", e.PrivateKey))
}

const defaultClockSkewSeconds = 30

func prepareJWTProvider(e *api.JWTProviderConfigEntry) error {
	e.Kind = api.JWTProvider
	e.ClockSkewSeconds = cmp.Or(e.ClockSkewSeconds, defaultClockSkewSeconds)
	keys := valueOf(e.JSONWebKeySet)
	return cmp.Or(
		refuse((keys.Local == nil) == (keys.Remote == nil), "JSONWebKeySet must hold Local or Remote, and only one"),
		optional("JSONWebKeySet.Local", keys.Local, checkLocalKeys),
		optional("JSONWebKeySet.Remote", keys.Remote, checkRemoteKeys),
		each("Locations", e.Locations, func(l **api.JWTLocation) error { return checkTokenLocation(valueOf(*l)) }),
		optional("Forwarding", e.Forwarding, func(f *api.JWTForwardingConfig) error { return checkHeaderName("HeaderName", f.HeaderName) }),
		notNegative("ClockSkewSeconds", e.ClockSkewSeconds),
		notNegative("CacheConfig.Size", valueOf(e.CacheConfig).Size),
	)
}

func checkLocalKeys(keys *api.LocalJWKS) error {
	decoded, err := base64.StdEncoding.DecodeString(keys.JWKS)
	return cmp.Or(
		refuse((keys.JWKS == "") == (keys.Filename == ""), "JWKS or Filename must be set, and only one"),
		refuse(keys.JWKS != "" && (err != nil || !json.Valid(decoded)), "JWKS must be a JSON key set in base64"),
	)
}

func checkRemoteKeys(keys *api.RemoteJWKS) error {
	uri, err := url.Parse(keys.URI)
	cluster, backOff := valueOf(keys.JWKSCluster), valueOf(valueOf(keys.RetryPolicy).RetryPolicyBackOff)
	return cmp.Or(
		refuse(err != nil || uri.Host == "" || uri.Scheme != "http" && uri.Scheme != "https", "URI must be an http:// or https:// URL"),
		notNegative("RequestTimeoutMs", keys.RequestTimeoutMs),
		notNegative("CacheDuration", keys.CacheDuration),
		refuse(backOff.MaxInterval != 0 && backOff.BaseInterval > backOff.MaxInterval, "RetryPolicy.RetryPolicyBackOff.BaseInterval is above MaxInterval"),
		oneOf("JWKSCluster.DiscoveryType", cluster.DiscoveryType,
			api.DiscoveryTypeStrictDNS, api.DiscoveryTypeStatic, api.DiscoveryTypeLogicalDNS, api.DiscoveryTypeEDS, api.DiscoveryTypeOriginalDST),
		optional("JWKSCluster.TLSCertificates", cluster.TLSCertificates, func(c *api.JWKSTLSCertificate) error {
			return refuse((c.TrustedCA == nil) == (c.CaCertificateProviderInstance == nil), "TrustedCA or CaCertificateProviderInstance must be set, and only one")
		}),
	)
}

func checkTokenLocation(l api.JWTLocation) error {
	return cmp.Or(
		refuse(count(l.Header != nil, l.QueryParam != nil, l.Cookie != nil) != 1, "Header, QueryParam or Cookie must be set, and only one"),
		optional("Header", l.Header, func(h *api.JWTLocationHeader) error { return checkHeaderName("Name", h.Name) }),
		optional("QueryParam", l.QueryParam, func(q *api.JWTLocationQueryParam) error { return required("Name", q.Name) }),
		optional("Cookie", l.Cookie, func(c *api.JWTLocationCookie) error { return required("Name", c.Name) }),
	)
}
