// Package config turns Consul's flags and files into one typed, validated
// value. Sources are decoded in order over the defaults; the key tags here are
// the schema, and docs/config.md explains each key.
package config

import (
	"net/netip"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/model"
)

// Config is an agent's whole configuration. Load fills in every default. It is
// never changed afterwards: a reload makes a new one.
type Config struct {
	Dev      bool     `key:"-"` // -dev: state lives in memory and DataDir is empty
	Warnings []string `key:"-"` // for the agent to log, and validate to print
	Files    []string `key:"-"` // the files that were read, in order

	// Network is what the address and port keys below resolve to.
	Network Network `key:"-"`

	Datacenter        string            `key:"datacenter"` // in lower case
	DatacenterGiven   bool              `key:"-"`          // false if Datacenter is only the default
	PrimaryDatacenter string            `key:"primary_datacenter"`
	NodeName          string            `key:"node_name"`
	NodeID            string            `key:"node_id"` // empty: the data directory's
	NodeMeta          map[string]string `key:"node_meta"`
	Locality          Locality          `key:"locality"`
	DataDir           string            `key:"data_dir"`
	PIDFile           string            `key:"pid_file"`
	AutoReloadConfig  bool              `key:"auto_reload_config"`
	EnableDebug       bool              `key:"enable_debug"`

	Server          bool `key:"server"`
	Bootstrap       bool `key:"bootstrap"`        // also set by -dev and by bootstrap_expect = 1
	BootstrapExpect int  `key:"bootstrap_expect"` // 0, or at least 2
	ReadReplica     bool `key:"read_replica"`

	RaftSnapshotThreshold uint64           `key:"raft_snapshot_threshold"` // 0: the consensus package's default
	RaftSnapshotInterval  time.Duration    `key:"raft_snapshot_interval"`  // likewise
	RaftTrailingLogs      uint64           `key:"raft_trailing_logs"`      // likewise
	Performance           Performance      `key:"performance"`
	Autopilot             Autopilot        `key:"autopilot"`
	Snapshot              SnapshotSchedule `key:"snapshot"`

	Encrypt              Secret        `key:"encrypt"`              // base64; see EncryptKey
	DisableKeyringFile   bool          `key:"disable_keyring_file"` // do not keep Encrypt in the data directory
	JoinToken            Secret        `key:"join_token"`           // an @FILE has been read
	StartJoin            []string      `key:"start_join"`           // Load has moved it into RetryJoin
	RetryJoin            []string      `key:"retry_join"`           // HOST or HOST:PORT, templates expanded
	RetryInterval        time.Duration `key:"retry_interval"`
	RetryMax             int           `key:"retry_max"` // 0: for ever
	RejoinAfterLeave     bool          `key:"rejoin_after_leave"`
	ReconnectTimeout     time.Duration `key:"reconnect_timeout"` // how long a failed node stays listed
	LeaveOnTerminate     bool          `key:"leave_on_terminate"`
	SkipLeaveOnInterrupt bool          `key:"skip_leave_on_interrupt"`

	// Addresses as written, templates included. Use Network instead.
	BindAddr         string      `key:"bind_addr"`
	ClientAddr       string      `key:"client_addr"`
	AdvertiseAddr    string      `key:"advertise_addr"`
	AdvertiseIPv4    string      `key:"advertise_addr_ipv4"`
	AdvertiseIPv6    string      `key:"advertise_addr_ipv6"`
	AdvertiseWAN     string      `key:"advertise_addr_wan"`
	AdvertiseWANIPv4 string      `key:"advertise_addr_wan_ipv4"`
	AdvertiseWANIPv6 string      `key:"advertise_addr_wan_ipv6"`
	ClusterBindAddr  string      `key:"serf_lan"`
	Addresses        Addresses   `key:"addresses"`
	Ports            Ports       `key:"ports"`
	UnixSockets      UnixSockets `key:"unix_sockets"`

	// TaggedAddresses is complete: it has lan, wan and their _ipv4 or _ipv6 forms.
	TaggedAddresses map[string]string `key:"tagged_addresses"`

	AllowForward []string           `key:"allow_forward"` // as written
	Forward      model.ForwardRules `key:"-"`             // what it means

	HTTP              HTTP          `key:"http_config"`
	UI                UI            `key:"ui_config"`
	Limits            Limits        `key:"limits"`
	DefaultQueryTime  time.Duration `key:"default_query_time"`
	MaxQueryTime      time.Duration `key:"max_query_time"`
	DiscoveryMaxStale time.Duration `key:"discovery_max_stale"`
	SessionTTLMin     time.Duration `key:"session_ttl_min"`

	Domain    string   `key:"domain"`     // in lower case, with a final dot
	AltDomain string   `key:"alt_domain"` // the same, or empty
	Recursors []string `key:"recursors"`  // HOST:PORT
	DNS       DNS      `key:"dns_config"`

	ACL                    ACL         `key:"acl"`
	DefaultIntentionPolicy string      `key:"default_intention_policy"` // "allow", "deny", or "" to follow ACLs
	Connect                Connect     `key:"connect"`
	TLS                    TLS         `key:"tls"`
	ServerName             string      `key:"server_name"`
	AutoEncrypt            AutoEncrypt `key:"auto_encrypt"`
	Audit                  Audit       `key:"audit"`

	EnableCentralServiceConfig bool          `key:"enable_central_service_config"`
	EnableScriptChecks         bool          `key:"enable_script_checks"`       // from the API too
	EnableLocalScriptChecks    bool          `key:"enable_local_script_checks"` // from files; implied by the above
	EnableAgentTLSForChecks    bool          `key:"enable_agent_tls_for_checks"`
	CheckOutputMaxSize         int           `key:"check_output_max_size"`
	CheckUpdateInterval        time.Duration `key:"check_update_interval"`
	CheckDeregisterIntervalMin time.Duration `key:"check_deregister_interval_min"`
	DiscardCheckOutput         bool          `key:"discard_check_output"`

	// BootstrapEntries is config_entries.bootstrap: what a leader stores if it is missing.
	BootstrapEntries []api.ConfigEntry `key:"-"`

	Services []model.ServiceDefinition `key:"-"` // service and services
	Checks   []model.CheckDefinition   `key:"-"` // check and checks
	Watches  []Watch                   `key:"-"`

	Log
	Telemetry Telemetry `key:"telemetry"`
}

// Network holds the addresses that an agent listens on and tells others. A
// list is empty when its port is off.
type Network struct {
	Advertise    netip.Addr     // the node's address
	AdvertiseWAN netip.Addr     // Advertise unless set
	Cluster      netip.AddrPort // the bind address and ports.serf_lan
	HTTP         []Endpoint
	HTTPS        []Endpoint
	GRPC         []Endpoint
	GRPCTLS      []Endpoint
	DNS          []netip.AddrPort
}

// Endpoint is a TCP address or a Unix socket, as net.Listen takes it.
type Endpoint struct {
	Network string // "tcp" or "unix"
	Address string
}

func (e Endpoint) String() string { return e.Network + "://" + e.Address }

// Addresses overrides client_addr for one protocol.
type Addresses struct {
	DNS     string `key:"dns"`
	HTTP    string `key:"http"`
	HTTPS   string `key:"https"`
	GRPC    string `key:"grpc"`
	GRPCTLS string `key:"grpc_tls"`
}

// Ports holds port numbers. A port that is off is -1.
type Ports struct {
	DNS            int `key:"dns"`
	HTTP           int `key:"http"`
	HTTPS          int `key:"https"`
	GRPC           int `key:"grpc"`
	GRPCTLS        int `key:"grpc_tls"`
	SerfLAN        int `key:"serf_lan"` // the cluster port
	SerfWAN        int `key:"serf_wan"` // only reported
	Server         int `key:"server"`   // names a server in status and operator routes; not bound
	SidecarMinPort int `key:"sidecar_min_port"`
	SidecarMaxPort int `key:"sidecar_max_port"`
	ExposeMinPort  int `key:"expose_min_port"`
	ExposeMaxPort  int `key:"expose_max_port"`
}

// UnixSockets sets the owner and mode of the sockets that the agent creates.
type UnixSockets struct {
	User  string `key:"user"`
	Group string `key:"group"`
	Mode  string `key:"mode"` // octal
}

// Locality says where the node runs.
type Locality struct {
	Region string `key:"region"`
	Zone   string `key:"zone"`
}

// Performance tunes the servers' timing.
type Performance struct {
	RaftMultiplier int           `key:"raft_multiplier"` // 1 to 10
	RPCHoldTimeout time.Duration `key:"rpc_hold_timeout"`
}

// Autopilot is the autopilot configuration that a new cluster starts with.
type Autopilot struct {
	CleanupDeadServers      bool          `key:"cleanup_dead_servers"`
	LastContactThreshold    time.Duration `key:"last_contact_threshold"`
	MaxTrailingLogs         uint64        `key:"max_trailing_logs"`
	MinQuorum               uint          `key:"min_quorum"`
	ServerStabilizationTime time.Duration `key:"server_stabilization_time"`
}

// SnapshotSchedule makes a server save snapshots by itself.
type SnapshotSchedule struct {
	Interval time.Duration `key:"interval"` // 0: off
	Retain   int           `key:"retain"`   // 0: keep all
	Path     string        `key:"path"`     // a directory; by default "backups" in the data directory
}

// HTTP tunes the HTTP API.
type HTTP struct {
	BlockEndpoints    []string          `key:"block_endpoints"` // path prefixes that get 403
	AllowWriteFrom    []netip.Prefix    `key:"allow_write_http_from"`
	ResponseHeaders   map[string]string `key:"response_headers"`
	UseCache          bool              `key:"use_cache"`
	MaxHeaderBytes    int               `key:"max_header_bytes"` // 0: net/http's default
	ReadHeaderTimeout time.Duration     `key:"read_header_timeout"`
	ReadTimeout       time.Duration     `key:"read_timeout"`  // 0: none
	WriteTimeout      time.Duration     `key:"write_timeout"` // 0: none
	IdleTimeout       time.Duration     `key:"idle_timeout"`
}

// UI configures the web interface.
type UI struct {
	Enabled     bool   `key:"enabled"`
	ContentPath string `key:"content_path"` // with a slash at each end
}

// Limits bounds what callers may ask of the agent.
type Limits struct {
	HTTPMaxConnsPerClient int           `key:"http_max_conns_per_client"` // 0: no limit
	HTTPSHandshakeTimeout time.Duration `key:"https_handshake_timeout"`
	RPCHandshakeTimeout   time.Duration `key:"rpc_handshake_timeout"`
	KVMaxValueSize        int           `key:"kv_max_value_size"`
	TxnMaxReqLen          int           `key:"txn_max_req_len"`
	RestoreMaxSize        int64         `key:"restore_max_size"`
}

// DNS tunes the DNS server.
type DNS struct {
	AllowStale         bool                     `key:"allow_stale"`
	MaxStale           time.Duration            `key:"max_stale"`
	NodeTTL            time.Duration            `key:"node_ttl"`
	ServiceTTL         map[string]time.Duration `key:"service_ttl"` // a key may end in *
	EnableTruncate     bool                     `key:"enable_truncate"`
	OnlyPassing        bool                     `key:"only_passing"`
	RecursorStrategy   string                   `key:"recursor_strategy"` // "sequential" or "random"
	RecursorTimeout    time.Duration            `key:"recursor_timeout"`
	DisableCompression bool                     `key:"disable_compression"`
	UDPAnswerLimit     int                      `key:"udp_answer_limit"`
	ARecordLimit       int                      `key:"a_record_limit"` // 0: no limit
	NodeMetaTXT        bool                     `key:"enable_additional_node_meta_txt"`
	SOA                SOA                      `key:"soa"`
	UseCache           bool                     `key:"use_cache"`
	CacheMaxAge        time.Duration            `key:"cache_max_age"`
}

// SOA holds the timers of the SOA record, in seconds.
type SOA struct {
	Refresh uint32 `key:"refresh"`
	Retry   uint32 `key:"retry"`
	Expire  uint32 `key:"expire"`
	MinTTL  uint32 `key:"min_ttl"`
}

// Connect configures the service mesh.
type Connect struct {
	Enabled bool `key:"enabled"`
	// CA is what a new cluster's CA starts with. It has been normalized.
	CA model.CAChange `key:"ca_config"`
}

// Log says where the log goes and how much of it.
type Log struct {
	LogLevel          string        `key:"log_level"` // trace, debug, info, warn or error
	LogJSON           bool          `key:"log_json"`
	LogFile           string        `key:"log_file"`
	LogRotateBytes    int64         `key:"log_rotate_bytes"`
	LogRotateDuration time.Duration `key:"log_rotate_duration"`
	LogRotateMaxFiles int           `key:"log_rotate_max_files"` // 0: keep all; -1: keep none
	EnableSyslog      bool          `key:"enable_syslog"`
	SyslogFacility    string        `key:"syslog_facility"`
}

// Telemetry names and filters metrics, and says where else they go.
type Telemetry struct {
	MetricsPrefix   string   `key:"metrics_prefix"`
	DisableHostname bool     `key:"disable_hostname"`
	FilterDefault   bool     `key:"filter_default"`
	PrefixFilter    []string `key:"prefix_filter"` // "+name" allows, "-name" blocks
	StatsdAddress   string   `key:"statsd_address"`
	DogstatsdAddr   string   `key:"dogstatsd_addr"`
	DogstatsdTags   []string `key:"dogstatsd_tags"`
}
