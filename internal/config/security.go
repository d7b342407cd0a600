package config

import (
	"encoding/base64"
	"time"
)

// Secret is a string that hides itself when printed, logged or written as
// JSON. Convert it to a string to use it.
type Secret string

func (s Secret) String() string {
	if s == "" {
		return ""
	}
	return "hidden"
}

// GoString hides the secret from %#v.
func (s Secret) GoString() string { return s.String() }

// MarshalText hides the secret from JSON and from slog.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// EncryptKey returns the decoded encrypt key, or nil if there is none.
func (c *Config) EncryptKey() []byte {
	key, err := base64.StdEncoding.DecodeString(string(c.Encrypt))
	if err != nil || len(key) == 0 {
		return nil // Load has refused a malformed key
	}
	return key
}

// ACL configures access control.
type ACL struct {
	Enabled                bool   `key:"enabled"`
	DefaultPolicy          string `key:"default_policy"` // "allow" or "deny"
	DownPolicy             string `key:"down_policy"`    // "allow", "deny", "extend-cache" or "async-cache"
	EnableKeyListPolicy    bool   `key:"enable_key_list_policy"`
	EnableTokenPersistence bool   `key:"enable_token_persistence"`
	Tokens                 Tokens `key:"tokens"`
}

// Tokens holds the secrets that the agent itself uses.
type Tokens struct {
	InitialManagement      Secret `key:"initial_management"`
	Default                Secret `key:"default"`
	Agent                  Secret `key:"agent"`
	AgentRecovery          Secret `key:"agent_recovery"`
	ConfigFileRegistration Secret `key:"config_file_service_registration"`
	DNS                    Secret `key:"dns"`
	Replication            Secret `key:"replication"`
}

// TLS holds each protocol's settings. Load has applied Defaults to the rest.
type TLS struct {
	Defaults    TLSProtocol `key:"defaults"`
	HTTPS       TLSProtocol `key:"https"`
	GRPC        TLSProtocol `key:"grpc"`
	InternalRPC TLSProtocol `key:"internal_rpc"` // the cluster port
}

// TLSProtocol is the TLS configuration of one kind of listener.
type TLSProtocol struct {
	CAFile               string `key:"ca_file"`
	CAPath               string `key:"ca_path"`
	CertFile             string `key:"cert_file"`
	KeyFile              string `key:"key_file"`
	MinVersion           string `key:"tls_min_version"`   // "TLSv1_2", "TLSv1_3" and so on
	CipherSuites         string `key:"tls_cipher_suites"` // separated by commas
	VerifyIncoming       bool   `key:"verify_incoming"`
	VerifyOutgoing       bool   `key:"verify_outgoing"`
	VerifyServerHostname bool   `key:"verify_server_hostname"`
	UseAutoCert          bool   `key:"use_auto_cert"`
}

// HasCA reports whether any certificate authority is configured.
func (p TLSProtocol) HasCA() bool { return p.CAFile != "" || p.CAPath != "" }

// AutoEncrypt lets clients join without certificates, and be issued one for HTTPS.
type AutoEncrypt struct {
	AllowTLS bool     `key:"allow_tls"` // on servers
	TLS      bool     `key:"tls"`       // on clients
	DNSSANs  []string `key:"dns_san"`
	IPSANs   []string `key:"ip_san"`
}

// Audit configures the audit log. When it is enabled there is at least one
// sink: by default audit/audit.json in the data directory.
type Audit struct {
	Enabled bool                 `key:"enabled"`
	Sinks   map[string]AuditSink `key:"sink"`
}

// AuditSink is one file of JSON lines.
type AuditSink struct {
	Type              string        `key:"type"`   // "file"
	Format            string        `key:"format"` // "json"
	Path              string        `key:"path"`
	DeliveryGuarantee string        `key:"delivery_guarantee"` // "best-effort"
	Mode              string        `key:"mode"`               // octal
	RotateBytes       int64         `key:"rotate_bytes"`
	RotateDuration    time.Duration `key:"rotate_duration"`
	RotateMaxFiles    int           `key:"rotate_max_files"`
}
