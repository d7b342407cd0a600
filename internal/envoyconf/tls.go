package envoyconf

import (
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/proto"
)

func inline(text string) *corev3.DataSource {
	return &corev3.DataSource{Specifier: &corev3.DataSource_InlineString{InlineString: text}}
}

// Certificate returns a PEM chain and its key, as the only ones to show.
func Certificate(chain, key string) []*tlsv3.TlsCertificate {
	return []*tlsv3.TlsCertificate{{CertificateChain: inline(chain), PrivateKey: inline(key)}}
}

// Trust accepts peers whose certificates lead to the PEM roots and, if names
// are given, have one of them.
func Trust(roots string, names ...*tlsv3.SubjectAltNameMatcher) *tlsv3.CommonTlsContext_ValidationContext {
	return &tlsv3.CommonTlsContext_ValidationContext{ValidationContext: &tlsv3.CertificateValidationContext{
		TrustedCa: inline(roots), MatchTypedSubjectAltNames: names,
	}}
}

// AltName matches one name in a certificate.
func AltName(kind tlsv3.SubjectAltNameMatcher_SanType, name string) *tlsv3.SubjectAltNameMatcher {
	return &tlsv3.SubjectAltNameMatcher{SanType: kind, Matcher: &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Exact{Exact: name}}}
}

// TLSSocket returns the transport for an upstream or a downstream TLS context.
func TLSSocket(context proto.Message) *corev3.TransportSocket {
	return &corev3.TransportSocket{Name: "tls", ConfigType: &corev3.TransportSocket_TypedConfig{TypedConfig: Pack(context)}}
}
