package xdstest

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
)

// Dial connects to an address with nothing but what a transport socket holds. With none, it speaks plain text.
func Dial(ctx context.Context, address *corev3.Address, socket *corev3.TransportSocket) (net.Conn, error) {
	network, target := Endpoint(address)
	if socket == nil {
		return new(net.Dialer).DialContext(ctx, network, target)
	}
	upstream := new(tlsv3.UpstreamTlsContext)
	if err := socket.GetTypedConfig().UnmarshalTo(upstream); err != nil {
		return nil, err
	}
	config, err := configOf(upstream.GetCommonTlsContext())
	if err != nil {
		return nil, err
	}
	config.ServerName = upstream.GetSni()
	if upstream.GetCommonTlsContext().GetTlsParams().GetTlsMaximumProtocolVersion() != tlsv3.TlsParameters_TLSv1_3 {
		config.MaxVersion = tls.VersionTLS12
	}
	return (&tls.Dialer{Config: config}).DialContext(ctx, network, target)
}

// ServerTLS returns the settings of a listener's transport socket.
func ServerTLS(socket *corev3.TransportSocket) (*tls.Config, error) {
	downstream := new(tlsv3.DownstreamTlsContext)
	if err := socket.GetTypedConfig().UnmarshalTo(downstream); err != nil {
		return nil, err
	}
	config, err := configOf(downstream.GetCommonTlsContext())
	if err == nil && downstream.GetRequireClientCertificate().GetValue() {
		config.ClientAuth = tls.RequireAnyClientCert
	}
	return config, err
}

// Endpoint returns an address as package net takes it.
func Endpoint(address *corev3.Address) (network, target string) {
	if pipe := address.GetPipe(); pipe != nil {
		return "unix", pipe.GetPath()
	}
	socket := address.GetSocketAddress()
	return "tcp", net.JoinHostPort(socket.GetAddress(), fmt.Sprint(socket.GetPortValue()))
}

func configOf(common *tlsv3.CommonTlsContext) (*tls.Config, error) {
	config := &tls.Config{
		NextProtos: common.GetAlpnProtocols(), InsecureSkipVerify: true, // Envoy checks only what it is told to
		VerifyConnection: func(state tls.ConnectionState) error {
			return verify(common.GetValidationContext(), state.PeerCertificates)
		},
	}
	for _, own := range common.GetTlsCertificates() {
		pair, err := tls.X509KeyPair([]byte(own.GetCertificateChain().GetInlineString()), []byte(own.GetPrivateKey().GetInlineString()))
		if err != nil {
			return nil, err
		}
		config.Certificates = append(config.Certificates, pair)
	}
	return config, nil
}

// verify is stricter than Envoy, which accepts any peer if it is told of no CA.
func verify(trust *tlsv3.CertificateValidationContext, chain []*x509.Certificate) error {
	if len(chain) == 0 {
		return errors.New("the peer was not asked for a certificate")
	}
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}
	options.Roots.AppendCertsFromPEM([]byte(trust.GetTrustedCa().GetInlineString()))
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return err
	}
	has := map[tlsv3.SubjectAltNameMatcher_SanType][]string{tlsv3.SubjectAltNameMatcher_DNS: chain[0].DNSNames}
	for _, uri := range chain[0].URIs {
		has[tlsv3.SubjectAltNameMatcher_URI] = append(has[tlsv3.SubjectAltNameMatcher_URI], uri.String())
	}
	for _, ip := range chain[0].IPAddresses {
		has[tlsv3.SubjectAltNameMatcher_IP_ADDRESS] = append(has[tlsv3.SubjectAltNameMatcher_IP_ADDRESS], ip.String())
	}
	wanted := trust.GetMatchTypedSubjectAltNames()
	if len(wanted) > 0 && !slices.ContainsFunc(wanted, func(name *tlsv3.SubjectAltNameMatcher) bool {
		return slices.ContainsFunc(has[name.GetSanType()], func(text string) bool { return matches(name.GetMatcher(), text) })
	}) {
		return fmt.Errorf("the peer's names are %v, and none is wanted", has)
	}
	return nil
}
