package tlsconf

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"

	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/document"
)

// material is one protocol's settings with its files read. It never changes.
type material struct {
	settings    config.TLSProtocol
	minVersion  uint16
	ciphers     []uint16
	certificate *tls.Certificate
	roots       *x509.CertPool
}

func (m *material) base() *tls.Config {
	return &tls.Config{MinVersion: m.minVersion, CipherSuites: m.ciphers} //nolint:gosec // TLS 1.2 unless the operator chose otherwise
}

func load(settings config.TLSProtocol) (m *material, err error) {
	m = &material{settings: settings}
	if m.minVersion, err = settings.Version(); err != nil {
		return nil, err
	}
	if m.ciphers, err = settings.Ciphers(); err != nil {
		return nil, err
	}
	if m.roots, err = loadRoots(settings); err != nil {
		return nil, err
	}
	if settings.CertFile != "" {
		m.certificate, err = loadPair(settings.CertFile, settings.KeyFile)
	}
	return m, err
}

func loadPair(certFile, keyFile string) (*tls.Certificate, error) {
	certPEM, err := ReadPEM(certFile)
	if err != nil {
		return nil, fmt.Errorf("cert_file: %w", err)
	}
	keyPEM, err := ReadPEM(keyFile)
	if err != nil {
		return nil, fmt.Errorf("key_file: %w", err)
	}
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return nil, fmt.Errorf("cert_file %s with key_file %s: %w", certFile, keyFile, err)
	}
	return &pair, nil
}

func loadRoots(settings config.TLSProtocol) (*x509.CertPool, error) {
	if !settings.HasCA() {
		return nil, nil //nolint:nilnil // to crypto/tls, no pool means the system's
	}
	pool := x509.NewCertPool()
	if settings.CAFile != "" {
		data, err := ReadPEM(settings.CAFile)
		if err != nil {
			return nil, fmt.Errorf("ca_file: %w", err)
		}
		if !pool.AppendCertsFromPEM(data) {
			return nil, fmt.Errorf("ca_file: %s holds no PEM certificate", settings.CAFile)
		}
	}
	if settings.CAPath != "" {
		if err := addDirectory(pool, settings.CAPath); err != nil {
			return nil, fmt.Errorf("ca_path: %w", err)
		}
	}
	return pool, nil
}

// addDirectory adds the certificates in a directory, and passes over its other files.
func addDirectory(pool *x509.CertPool, directory string) error {
	entries, err := os.ReadDir(directory)
	if err != nil {
		return err
	}
	found := false
	for _, entry := range entries {
		path := filepath.Join(directory, entry.Name())
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
			continue
		}
		data, err := readFile(path)
		if err != nil {
			return err
		}
		if text, err := document.Text(data); err == nil && pool.AppendCertsFromPEM(text) {
			found = true
		}
	}
	if !found {
		return fmt.Errorf("%s holds no PEM certificate", directory)
	}
	return nil
}

// ReadPEM returns the text of a PEM file, however an editor saved it.
func ReadPEM(path string) ([]byte, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	text, err := document.Text(data)
	if err != nil {
		return nil, fmt.Errorf("%s is not PEM text: convert it with openssl", path)
	}
	return text, nil
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := document.ReadAll(file)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	return data, nil
}
