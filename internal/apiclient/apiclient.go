// Package apiclient builds the consul/api client through which the command
// line, the SDK and the proxy reach an agent. It reads each LEGATE_* variable
// before its CONSUL_* twin, and explains a failure to reach the agent.
package apiclient

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/document"
)

// DefaultAddress is where an agent listens unless it is told otherwise.
const DefaultAddress = "127.0.0.1:8500"

const connectTimeout = 10 * time.Second

// Settings say how to reach an agent. Resolve fills empty ones from the environment.
type Settings struct {
	Address    string // HOST:PORT, an http:// or https:// URL, or unix://PATH
	Token      string
	TokenFile  string
	CAFile     string
	CAPath     string
	CertFile   string
	KeyFile    string
	ServerName string
	Datacenter string
}

// Env returns the variable LEGATE_name, or else CONSUL_name.
func Env(getenv func(string) string, name string) string {
	if value := getenv("LEGATE_" + name); value != "" {
		return value
	}
	return getenv("CONSUL_" + name)
}

// New returns a client for s, completed from the environment.
func New(s Settings, getenv func(string) string) (*api.Client, error) {
	config, err := Resolve(s, getenv)
	if err != nil {
		return nil, err
	}
	return api.NewClient(config)
}

// Resolve completes s from the environment and loads the files that it names.
// The result's HttpClient is ready for requests that consul/api has no call for.
func Resolve(s Settings, getenv func(string) string) (*api.Config, error) {
	pick := func(given, name string) string { return cmp.Or(given, Env(getenv, name)) }
	useTLS, err := envBool(getenv, "HTTP_SSL", false)
	if err != nil {
		return nil, err
	}
	verify, err := envBool(getenv, "HTTP_SSL_VERIFY", true)
	if err != nil {
		return nil, err
	}
	at, err := parseAddress(pick(s.Address, "HTTP_ADDR"), useTLS)
	if err != nil {
		return nil, err
	}
	config := &api.Config{
		Address:    at.host,
		Scheme:     at.scheme,
		PathPrefix: at.prefix,
		Datacenter: s.Datacenter,
		TLSConfig: api.TLSConfig{
			Address:            pick(s.ServerName, "TLS_SERVER_NAME"),
			CAFile:             cmp.Or(s.CAFile, sharedFile(getenv, "CACERT")),
			CAPath:             pick(s.CAPath, "CAPATH"),
			CertFile:           cmp.Or(s.CertFile, sharedFile(getenv, "CLIENT_CERT")),
			KeyFile:            cmp.Or(s.KeyFile, sharedFile(getenv, "CLIENT_KEY")),
			InsecureSkipVerify: !verify,
		},
	}
	if config.Token, err = resolveToken(s, getenv); err != nil {
		return nil, err
	}
	if auth := Env(getenv, "HTTP_AUTH"); auth != "" {
		user, password, _ := strings.Cut(auth, ":")
		config.HttpAuth = &api.HttpBasicAuth{Username: user, Password: password}
	}
	if config.Transport, err = newTransport(at, &config.TLSConfig); err != nil {
		return nil, err
	}
	config.HttpClient = &http.Client{Transport: explainingTransport{Transport: config.Transport, address: at.String()}}
	return config, nil
}

func newTransport(at address, files *api.TLSConfig) (*http.Transport, error) {
	tlsConfig, err := api.SetupTLSConfig(files)
	if err != nil {
		return nil, fmt.Errorf("loading the TLS files for the agent's API: %w", err)
	}
	dialer := &net.Dialer{Timeout: connectTimeout, KeepAlive: 15 * time.Second}
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         dialer.DialContext,
		TLSClientConfig:     tlsConfig,
		TLSHandshakeTimeout: connectTimeout,
		IdleConnTimeout:     90 * time.Second,
		MaxIdleConnsPerHost: 16,
	}
	if at.socket != "" {
		transport.Proxy = nil
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return dialer.DialContext(ctx, "unix", at.socket)
		}
	}
	return transport, nil
}

// resolveToken prefers flags to variables and, within each, a file to a value, as Consul does.
func resolveToken(s Settings, getenv func(string) string) (string, error) {
	sources := []struct{ file, value string }{
		{s.TokenFile, s.Token},
		{getenv("LEGATE_HTTP_TOKEN_FILE"), getenv("LEGATE_HTTP_TOKEN")},
		{getenv("CONSUL_HTTP_TOKEN_FILE"), getenv("CONSUL_HTTP_TOKEN")},
	}
	for _, source := range sources {
		if source.file != "" {
			if token, err := readToken(source.file); err != nil || token != "" {
				return token, err
			}
		}
		if source.value != "" {
			return strings.TrimSpace(source.value), nil
		}
	}
	return "", nil
}

func readToken(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err == nil {
		data, err = document.Text(data)
	}
	if err != nil {
		return "", fmt.Errorf("reading the token file: %w", err)
	}
	return strings.TrimSpace(string(data)), nil
}

func envBool(getenv func(string) string, name string, fallback bool) (bool, error) {
	text := Env(getenv, name)
	if text == "" {
		return fallback, nil
	}
	value, err := strconv.ParseBool(text)
	if err != nil {
		return false, fmt.Errorf("LEGATE_%[1]s or CONSUL_%[1]s is %[2]q: set it to true or false", name, text)
	}
	return value, nil
}
