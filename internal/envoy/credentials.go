package envoy

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/tlsconf"
)

// Credentials is what Envoy needs for TLS to the agent, as PEM.
type Credentials struct {
	CA               string // empty only if the user turned verification off
	Certificate, Key string
	// ServerName is asked for, and the agent's certificate must have one of Names, if there are any.
	ServerName string
	Names      []string
}

// LoadCredentials reads the TLS files of the agent's API. caFile and caPath, if
// either is set, name other CAs for gRPC.
func LoadCredentials(t Transport, client *api.Config, caFile, caPath string) (c Credentials, err error) {
	files := client.TLSConfig
	if caFile == "" && caPath == "" {
		caFile, caPath = files.CAFile, files.CAPath
	}
	if c.CA, err = readCAs(caFile, caPath); err != nil {
		return c, err
	}
	if c.CA == "" && !files.InsecureSkipVerify {
		return c, fmt.Errorf("Envoy is to speak %v (%s), but has no CA to check the agent's certificate against: give -grpc-ca-file or -ca-file, or CONSUL_GRPC_CACERT or CONSUL_CACERT", t, t.Reason)
	}
	if files.CertFile != "" || files.KeyFile != "" {
		certificate, certErr := tlsconf.ReadPEM(files.CertFile)
		key, keyErr := tlsconf.ReadPEM(files.KeyFile)
		_, err := tls.X509KeyPair(certificate, key)
		if err := cmp.Or(certErr, keyErr, err); err != nil {
			return c, fmt.Errorf("-client-cert and -client-key: %w", err)
		}
		c.Certificate, c.Key = string(certificate), string(key)
	}

	c.Names = []string{cmp.Or(hostOf(files.Address), t.Host, "localhost")}
	if host := hostOf(client.Address); files.Address == "" && client.Scheme == "https" && !slices.Contains(c.Names, host) {
		c.Names = append(c.Names, host) // the same agent is known by this name too
	}
	if i := slices.IndexFunc(c.Names, func(name string) bool { return net.ParseIP(name) == nil }); i >= 0 {
		c.ServerName = c.Names[i] // SNI takes no IP address
	}
	if files.InsecureSkipVerify {
		c.Names = nil
	}
	return c, nil
}

// hostOf takes the port off an address that has one.
func hostOf(address string) string {
	if host, _, err := net.SplitHostPort(address); err == nil {
		return host
	}
	return address
}

// readCAs returns the certificates in a file and a directory, and nothing else
// that is there, such as a CA's key.
func readCAs(file, directory string) (string, error) {
	var all strings.Builder
	if file != "" {
		found, err := readCertificates(file)
		if err != nil {
			return "", fmt.Errorf("the CA file: %w", err)
		}
		all.WriteString(found)
	}
	if directory != "" {
		entries, err := os.ReadDir(directory)
		if err != nil {
			return "", fmt.Errorf("the CA directory: %w", err)
		}
		for _, entry := range entries {
			path := filepath.Join(directory, entry.Name())
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
				found, _ := readCertificates(path) // other files may lie beside them
				all.WriteString(found)
			}
		}
		if all.Len() == 0 {
			return "", fmt.Errorf("the CA directory %s holds no PEM certificate", directory)
		}
	}
	return all.String(), nil
}

func readCertificates(path string) (string, error) {
	text, err := tlsconf.ReadPEM(path)
	if err != nil {
		return "", err
	}
	var found []byte
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			found = append(found, pem.EncodeToMemory(block)...)
		}
	}
	if len(found) == 0 {
		return "", fmt.Errorf("%s holds no PEM certificate", path)
	}
	return string(found), nil
}

var errUntrusted = errors.New("the agent's certificate is not accepted")

// config returns the TLS settings that do what Envoy will.
func (c Credentials) config() *tls.Config {
	config := &tls.Config{
		ServerName: c.ServerName, NextProtos: []string{"h2"}, MinVersion: tls.VersionTLS12,
		InsecureSkipVerify: true, // verify takes any of several names
		VerifyConnection:   func(state tls.ConnectionState) error { return c.verify(state.PeerCertificates) },
	}
	if pair, err := tls.X509KeyPair([]byte(c.Certificate), []byte(c.Key)); err == nil {
		config.Certificates = []tls.Certificate{pair}
	}
	return config
}

func (c Credentials) verify(chain []*x509.Certificate) error {
	if c.CA == "" {
		return nil
	}
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	options.Roots.AppendCertsFromPEM([]byte(c.CA))
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return fmt.Errorf("%w: %w (give its CA with -grpc-ca-file)", errUntrusted, err)
	}
	if len(c.Names) > 0 && !slices.ContainsFunc(c.Names, func(name string) bool { return chain[0].VerifyHostname(name) == nil }) {
		return fmt.Errorf("%w: %w (give one of its names with -tls-server-name)", errUntrusted, chain[0].VerifyHostname(c.Names[0]))
	}
	return nil
}
