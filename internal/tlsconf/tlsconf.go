// Package tlsconf turns the operator's certificate files into TLS settings
// that can be replaced while listeners stay open.
package tlsconf

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/legate-mesh/legate/internal/config"
)

// Set holds the TLS settings of each kind of listener.
type Set struct {
	HTTPS, GRPC, Cluster *Holder

	issued atomic.Pointer[tls.Certificate]
}

// New reads the files that settings name.
func New(settings config.TLS) (*Set, error) {
	s := new(Set)
	s.HTTPS, s.GRPC, s.Cluster = &Holder{issued: &s.issued}, &Holder{issued: &s.issued}, &Holder{issued: &s.issued}
	if err := s.Reload(settings); err != nil {
		return nil, err
	}
	return s, nil
}

// Reload reads the files again. If any is bad, every listener keeps what it had.
func (s *Set) Reload(settings config.TLS) error {
	https, err := load(settings.HTTPS)
	if err != nil {
		return fmt.Errorf("TLS for HTTPS: %w", err)
	}
	grpc, err := load(settings.GRPC)
	if err != nil {
		return fmt.Errorf("TLS for gRPC: %w", err)
	}
	cluster, err := load(settings.InternalRPC)
	if err != nil {
		return fmt.Errorf("TLS for the cluster port: %w", err)
	}
	s.HTTPS.current.Store(https)
	s.GRPC.current.Store(grpc)
	s.Cluster.current.Store(cluster)
	return nil
}

// SetIssued gives the agent the certificate that auto_encrypt obtained. It is
// shown wherever no cert_file is configured.
func (s *Set) SetIssued(certificate *tls.Certificate) { s.issued.Store(certificate) }

// FirstExpiry returns when the first of the agent's certificates expires, or
// the zero time if it has none.
func (s *Set) FirstExpiry() (first time.Time) {
	for _, holder := range []*Holder{s.HTTPS, s.GRPC, s.Cluster} {
		if c := holder.Certificate(); c != nil && c.Leaf != nil && (first.IsZero() || c.Leaf.NotAfter.Before(first)) {
			first = c.Leaf.NotAfter
		}
	}
	return first
}

// Holder is the current TLS settings of one kind of listener. It is safe for concurrent use.
type Holder struct {
	current atomic.Pointer[material]
	issued  *atomic.Pointer[tls.Certificate]
}

// Settings returns the configuration that was last loaded.
func (h *Holder) Settings() config.TLSProtocol { return h.current.Load().settings }

// Roots returns the configured CAs, or nil if there are none.
func (h *Holder) Roots() *x509.CertPool { return h.current.Load().roots }

// Certificate returns the agent's own certificate, or nil if it has none.
func (h *Holder) Certificate() *tls.Certificate {
	if own := h.current.Load().certificate; own != nil {
		return own
	}
	return h.issued.Load()
}

// ErrNoCertificate fails the handshakes of a TLS port that has nothing to show.
var ErrNoCertificate = errors.New("this agent has no certificate: set tls.defaults.cert_file and key_file, and reload")

// Server returns the configuration of a listener that offers the ALPN
// protocols. Each handshake uses the settings that are current then.
func (h *Holder) Server(protocols ...string) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS12,
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			certificate := h.Certificate()
			if certificate == nil {
				return nil, ErrNoCertificate
			}
			m := h.current.Load()
			c := m.base()
			c.Certificates, c.NextProtos = []tls.Certificate{*certificate}, protocols
			if m.settings.VerifyIncoming {
				c.ClientAuth, c.ClientCAs = tls.RequireAndVerifyClientCert, m.roots
				// A ticket would let a caller in after a reload had removed its CA.
				c.SessionTicketsDisabled = true
				// Go's HTTP/2 client often loses the alert that tells it its certificate is missing.
				if slices.Contains(protocols, "http/1.1") {
					c.NextProtos = []string{"http/1.1"}
				}
			}
			return c, nil
		},
	}
}

// Client returns a new configuration for dialling with the agent's CAs and
// certificate. With no CA configured it trusts the system's.
func (h *Holder) Client() *tls.Config {
	m := h.current.Load()
	c := m.base()
	c.RootCAs = m.roots
	if certificate := h.Certificate(); certificate != nil {
		c.Certificates = []tls.Certificate{*certificate}
	}
	return c
}
