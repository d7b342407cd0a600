package config

import (
	"errors"
	"flag"
	"strconv"
	"strings"

	"github.com/legate-mesh/legate/internal/document"
)

type flagKind int

const (
	valueFlag  flagKind = iota // a list's key takes one more item each time
	switchFlag                 // needs no value
	pairFlag                   // KEY:VALUE, for a map
)

// keyFlag is a flag that sets one key, so that both go through the same checks.
type keyFlag struct {
	name, key string
	kind      flagKind
	usage     string
}

const noEffect = "Accepted from Consul's command lines; it has no effect."

var keyFlags = []keyFlag{
	{"advertise", "advertise_addr", valueFlag, "The `address` that other nodes and the catalog know this node by. Default: that of -bind, or the machine's private address."},
	{"advertise-wan", "advertise_addr_wan", valueFlag, "The `address` in the node's wan tagged address."},
	{"allow-forward", "allow_forward", valueFlag, "What port-forward, ssh and vnc may reach here, as a `list` such as services,22,5900,192.168.64.0/24. Default: nothing."},
	{"allow-write-http-from", "http_config.allow_write_http_from", valueFlag, "Take HTTP writes only from this `network`. May be repeated."},
	{"alt-domain", "alt_domain", valueFlag, "A second DNS `domain` to answer for."},
	{"auto-reload-config", "auto_reload_config", switchFlag, "Reload when a configuration or TLS file changes."},
	{"bind", "bind_addr", valueFlag, "The `address` of the cluster port. Default: 0.0.0.0."},
	{"bootstrap", "bootstrap", switchFlag, "Start a new cluster with this server alone."},
	{"bootstrap-expect", "bootstrap_expect", valueFlag, "Start a new cluster once this `number` of servers have met."},
	{"check_output_max_size", "check_output_max_size", valueFlag, "The most `bytes` kept of a check's output."},
	{"client", "client_addr", valueFlag, "The `addresses` of HTTP, DNS and gRPC, separated by spaces. Default: 127.0.0.1."},
	{"data-dir", "data_dir", valueFlag, "The `directory` of the agent's state. Required without -dev."},
	{"datacenter", "datacenter", valueFlag, "The datacenter's `name`. Default: dc1."},
	{"default-query-time", "default_query_time", valueFlag, "The `duration` of a blocking query that names none."},
	{"disable-keyring-file", "disable_keyring_file", switchFlag, "Do not keep the -encrypt key in the data directory for later starts."},
	{"dns-port", "ports.dns", valueFlag, "The DNS `port`, or -1 for none. Default: 8600."},
	{"domain", "domain", valueFlag, "The DNS `domain`. Default: consul."},
	{"enable-local-script-checks", "enable_local_script_checks", switchFlag, "Allow script checks in configuration files."},
	{"enable-script-checks", "enable_script_checks", switchFlag, "Allow script checks, also through the API."},
	{"encrypt", "encrypt", valueFlag, "The `key` that agents must share to join; see keygen."},
	{"grpc-port", "ports.grpc", valueFlag, "The plain-text gRPC `port`."},
	{"grpc-tls-port", "ports.grpc_tls", valueFlag, "The TLS gRPC `port`."},
	{"http-port", "ports.http", valueFlag, "The HTTP `port`, or -1 for none. Default: 8500."},
	{"https-port", "ports.https", valueFlag, "The HTTPS `port`."},
	{"join", "start_join", valueFlag, "The older name of -retry-join, with the same `address`."},
	{"join-token", "join_token", valueFlag, "A join `token`, or @FILE to read one."},
	{"log-file", "log_file", valueFlag, "Also log to this `path`."},
	{"log-json", "log_json", switchFlag, "Log JSON lines."},
	{"log-level", "log_level", valueFlag, "The log `level`: trace, debug, info, warn or error."},
	{"log-rotate-bytes", "log_rotate_bytes", valueFlag, "Start a new log file after this many `bytes`."},
	{"log-rotate-duration", "log_rotate_duration", valueFlag, "Start a new log file after this `duration`. Default: 24h."},
	{"log-rotate-max-files", "log_rotate_max_files", valueFlag, "The `number` of old log files to keep: 0 for all, -1 for none."},
	{"max-query-time", "max_query_time", valueFlag, "The longest `duration` of a blocking query."},
	{"node", "node_name", valueFlag, "The node's `name`. Default: the host name."},
	{"node-id", "node_id", valueFlag, "The node's `UUID`. Default: a random one, kept in the data directory."},
	{"node-meta", "node_meta", pairFlag, "Node metadata, as `KEY:VALUE`. May be repeated."},
	{"non-voting-server", "read_replica", switchFlag, "The older name of -read-replica."},
	{"pid-file", "pid_file", valueFlag, "Write the process ID to this `path`."},
	{"read-replica", "read_replica", switchFlag, "Hold the state and answer reads, but never vote."},
	{"recursor", "recursors", valueFlag, "The `address` of a DNS server for other domains. May be repeated."},
	{"rejoin", "rejoin_after_leave", switchFlag, "Join the cluster again after having left it."},
	{"retry-interval", "retry_interval", valueFlag, "The `duration` that -retry-max counts in. Default: 30s."},
	{"retry-join", "retry_join", valueFlag, "The `address` of an agent to join, tried until it answers. May be repeated."},
	{"retry-max", "retry_max", valueFlag, "Exit if not joined within this `number` of -retry-interval. Default: never."},
	{"serf-lan-bind", "serf_lan", valueFlag, "The `address` of the cluster port, if not that of -bind."},
	{"serf-lan-port", "ports.serf_lan", valueFlag, "The cluster `port`. Default: 8301."},
	{"server", "server", switchFlag, "Run as a server."},
	{"server-port", "ports.server", valueFlag, "The `port` that names this server in the status and operator routes. Default: 8300."},
	{"syslog", "enable_syslog", switchFlag, "Also log to syslog."},
	{"ui", "ui_config.enabled", switchFlag, "Serve the web interface."},
	{"ui-content-path", "ui_config.content_path", valueFlag, "The `path` of the web interface. Default: /ui/."},
	{"ui-dir", "ui_dir", valueFlag, "As -ui: the built-in web interface is served, and not this `directory`."},

	{"disable-host-node-id", "disable_host_node_id", switchFlag, noEffect},
	{"join-wan", "start_join_wan", valueFlag, noEffect},
	{"primary-gateway", "primary_gateways", valueFlag, noEffect},
	{"protocol", "protocol", valueFlag, noEffect},
	{"raft-protocol", "raft_protocol", valueFlag, noEffect},
	{"retry-interval-wan", "retry_interval_wan", valueFlag, noEffect},
	{"retry-join-wan", "retry_join_wan", valueFlag, noEffect},
	{"retry-max-wan", "retry_max_wan", valueFlag, noEffect},
	{"segment", "segment", valueFlag, noEffect},
	{"serf-lan-allowed-cidrs", "serf_lan_allowed_cidrs", valueFlag, "Refused, because ignoring it would admit any `network`."},
	{"serf-wan-allowed-cidrs", "serf_wan_allowed_cidrs", valueFlag, noEffect},
	{"serf-wan-bind", "serf_wan", valueFlag, noEffect},
	{"serf-wan-port", "ports.serf_wan", valueFlag, noEffect},
}

// DeclareFlags declares the flags of `consul agent`. Parsing them fills s.
func (s *Sources) DeclareFlags(set *flag.FlagSet) {
	collect := func(list *[]string) func(string) error {
		return func(value string) error {
			*list = append(*list, value)
			return nil
		}
	}
	set.BoolVar(&s.Dev, "dev", false, "Run one server on loopback, with its state in memory and the mesh on.")
	set.Func("config-file", "An HCL or JSON configuration `file`. May be repeated.", collect(&s.Paths))
	set.Func("config-dir", "A `directory` whose .hcl and .json files are read in order of name. May be repeated.", collect(&s.Paths))
	set.StringVar(&s.Format, "config-format", "", "Read every file in this `format`, hcl or json, whatever its name.")
	set.Func("hcl", "Configuration as HCL `text`. May be repeated.", collect(&s.HCL))
	for _, f := range keyFlags {
		declare := set.Func
		if f.kind == switchFlag {
			declare = set.BoolFunc
		}
		declare(f.name, f.usage, func(text string) error {
			value, err := f.parse(text)
			if err == nil {
				s.flags = append(s.flags, source{name: "-" + f.name, root: object(nest(f.key, 0, value))})
			}
			return err
		})
	}
}

func (f keyFlag) parse(text string) (*document.Node, error) {
	switch f.kind {
	case switchFlag:
		on, err := strconv.ParseBool(text)
		if err != nil {
			return nil, errors.New("expected true or false")
		}
		return &document.Node{Kind: document.Bool, Text: strconv.FormatBool(on)}, nil
	case pairFlag:
		key, value, ok := strings.Cut(text, ":")
		if !ok {
			return nil, errors.New("expected KEY:VALUE")
		}
		return object(document.Field{Key: key, Value: &document.Node{Kind: document.String, Text: value}}), nil
	default:
		return &document.Node{Kind: document.String, Text: text}, nil
	}
}
