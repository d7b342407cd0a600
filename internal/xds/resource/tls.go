package resource

import (
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/legate-mesh/legate/internal/chain"
	"github.com/legate-mesh/legate/internal/envoyconf"
	"github.com/legate-mesh/legate/internal/pki"
)

// maxServerName is the longest SNI that Envoy takes.
const maxServerName = 255

func (b *builder) meshTLS(alpn []string, peers ...*tlsv3.SubjectAltNameMatcher) *tlsv3.CommonTlsContext {
	return &tlsv3.CommonTlsContext{
		TlsParams:             &tlsv3.TlsParameters{TlsMinimumProtocolVersion: tlsv3.TlsParameters_TLSv1_2},
		TlsCertificates:       envoyconf.Certificate(b.Leaf.CertPEM, b.Leaf.PrivateKeyPEM),
		ValidationContextType: envoyconf.Trust(b.roots, peers...),
		AlpnProtocols:         alpn,
	}
}

// inboundTLS admits any certificate of the mesh, and leaves who may call to RBAC.
// It offers h2 only for a service that has declared it.
func (b *builder) inboundTLS() *corev3.TransportSocket {
	var alpn []string
	if isHTTP2(b.settings.Protocol) {
		alpn = append(alpn, "h2")
	}
	if chain.IsHTTP(b.settings.Protocol) {
		alpn = append(alpn, "http/1.1")
	}
	return envoyconf.TLSSocket(&tlsv3.DownstreamTlsContext{CommonTlsContext: b.meshTLS(alpn), RequireClientCertificate: wrapperspb.Bool(true)})
}

// outboundTLS accepts only the services of a resolver's targets, the first of which is the usual one.
func (b *builder) outboundTLS(protocol string, targets []*chain.Target) *corev3.TransportSocket {
	var peers []*tlsv3.SubjectAltNameMatcher
	listed := map[string]bool{}
	for _, target := range targets {
		if !listed[target.Service] {
			listed[target.Service] = true
			id := pki.ServiceID{TrustDomain: b.Roots.TrustDomain, Datacenter: b.Datacenter, Service: target.Service}
			peers = append(peers, envoyconf.AltName(tlsv3.SubjectAltNameMatcher_URI, id.String()))
		}
	}
	var alpn []string
	if isHTTP2(protocol) {
		alpn = []string{"h2"}
	}
	context := &tlsv3.UpstreamTlsContext{CommonTlsContext: b.meshTLS(alpn, peers...)}
	if name := targets[0].SNI; len(name) <= maxServerName {
		context.Sni = name
	}
	return envoyconf.TLSSocket(context)
}
