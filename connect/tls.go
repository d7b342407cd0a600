package connect

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"strings"
	"time"
)

// ServerTLSConfig returns a config that shows the service's certificate and
// admits only callers that the intentions allow. It stays current. protocols are
// offered in ALPN. It decides at the handshake alone: to have a later deny cut
// the connection, use [Service.Listen].
func (s *Service) ServerTLSConfig(protocols ...string) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS12,
		NextProtos: protocols,
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			return s.serverConfig(protocols, s.callers.authorize), nil
		},
	}
}

// serverConfig is for one handshake. admit is asked about a caller whose certificate is good.
func (s *Service) serverConfig(protocols []string, admit func(Identity) error) *tls.Config {
	creds := s.keys.get()
	config := &tls.Config{
		MinVersion:                  tls.VersionTLS12,
		NextProtos:                  protocols,
		Certificates:                []tls.Certificate{creds.leaf.Certificate},
		ClientAuth:                  tls.RequireAnyClientCert,
		DynamicRecordSizingDisabled: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			caller, err := s.keys.get().trust.verify(state.PeerCertificates, x509.ExtKeyUsageClientAuth, time.Now())
			if err != nil {
				return err
			}
			return admit(caller)
		},
	}
	config.SetSessionTicketKeys([][32]byte{creds.ticketKey})
	return config
}

// ClientTLSConfig returns a config that shows the service's certificate and
// accepts only a peer that is the named service. It stays current.
func (s *Service) ClientTLSConfig(service string) *tls.Config {
	return s.clientConfig(service, "", func(Identity) {})
}

// clientConfig requires a peer that is service, and in datacenter unless that is empty.
func (s *Service) clientConfig(service, datacenter string, verified func(Identity)) *tls.Config {
	own := s.Identity()
	return &tls.Config{
		MinVersion:                  tls.VersionTLS12,
		ServerName:                  service + ".default." + cmp.Or(datacenter, own.Datacenter) + ".internal." + own.TrustDomain,
		DynamicRecordSizingDisabled: true,
		InsecureSkipVerify:          true, // VerifyConnection checks the chain, and a URI in place of a host name
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return &s.keys.get().leaf.Certificate, nil
		},
		VerifyConnection: func(state tls.ConnectionState) error {
			peer, err := s.keys.get().trust.verify(state.PeerCertificates, x509.ExtKeyUsageServerAuth, time.Now())
			switch {
			case err != nil:
				return err
			case peer.Service != service:
				return fmt.Errorf("the peer is the service %.100q, not %q", peer.Service, service)
			case datacenter != "" && !strings.EqualFold(peer.Datacenter, datacenter):
				return fmt.Errorf("the peer is in the datacenter %.100q, not %q", peer.Datacenter, datacenter)
			}
			verified(peer)
			return nil
		},
	}
}
