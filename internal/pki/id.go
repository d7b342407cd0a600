// Package pki makes and checks the mesh's certificates: roots, the cross
// certificates that link one root to the next, and leaves that carry a
// service's SPIFFE ID. It keeps no state and reads no clock.
package pki

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"strings"
)

// ServiceID is a service's identity in the mesh. As a URI it is
// spiffe://TRUSTDOMAIN/ns/default/dc/DATACENTER/svc/SERVICE.
type ServiceID struct {
	TrustDomain string // in lower case
	Datacenter  string
	Service     string
}

// TrustDomain returns the trust domain of the cluster with that ID.
func TrustDomain(clusterID string) string { return strings.ToLower(clusterID) + ".consul" }

// URI returns the ID as a certificate carries it.
func (id ServiceID) URI() *url.URL {
	const prefix, middle = "/ns/default/dc/", "/svc/"
	return &url.URL{
		Scheme:  "spiffe",
		Host:    id.TrustDomain,
		Path:    prefix + id.Datacenter + middle + id.Service,
		RawPath: prefix + url.PathEscape(id.Datacenter) + middle + url.PathEscape(id.Service),
	}
}

func (id ServiceID) String() string { return id.URI().String() }

// InDomain reports whether the ID belongs to a trust domain, in any letter case.
func (id ServiceID) InDomain(trustDomain string) bool {
	return trustDomain != "" && strings.EqualFold(id.TrustDomain, trustDomain)
}

// ParseServiceID reads a service's SPIFFE URI. It refuses any other kind of
// identity, and any namespace or partition but the default one.
func ParseServiceID(uri string) (ServiceID, error) {
	id, err := parseServiceID(uri)
	if err != nil {
		return ServiceID{}, fmt.Errorf("%.200q is not a service's SPIFFE ID: %w", uri, err)
	}
	return id, nil
}

var errIDForm = errors.New("expected spiffe://TRUSTDOMAIN/ns/default/dc/DATACENTER/svc/SERVICE")

func parseServiceID(uri string) (ServiceID, error) {
	rest, isSPIFFE := strings.CutPrefix(uri, "spiffe://")
	domain, path, _ := strings.Cut(rest, "/")
	path, inDefault := strings.CutPrefix(strings.TrimPrefix(path, "ap/default/"), "ns/default/dc/")
	datacenter, service, _ := strings.Cut(path, "/svc/")
	if !isSPIFFE || !inDefault || !isDomain(domain) {
		return ServiceID{}, errIDForm
	}
	id := ServiceID{TrustDomain: strings.ToLower(domain)}
	var err error
	if id.Datacenter, err = unescapeSegment(datacenter); err != nil {
		return ServiceID{}, err
	}
	id.Service, err = unescapeSegment(service)
	return id, err
}

func isDomain(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '.' && r != '-' && r != '_'
	})
}

func unescapeSegment(segment string) (string, error) {
	if segment == "" || strings.ContainsAny(segment, "/?#") {
		return "", errIDForm
	}
	return url.PathUnescape(segment)
}

// ServiceIDOf returns the identity in a leaf certificate, which must have
// exactly one. It does not verify the certificate.
func ServiceIDOf(leaf *x509.Certificate) (ServiceID, error) {
	if leaf.IsCA {
		return ServiceID{}, errors.New("the certificate is a CA's, not a service's")
	}
	if len(leaf.URIs) != 1 {
		return ServiceID{}, fmt.Errorf("the certificate has %d URI names, and a service's has exactly one", len(leaf.URIs))
	}
	return ParseServiceID(leaf.URIs[0].String())
}
