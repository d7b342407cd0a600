package config

// This file lists the keys of Consul's that are not fields of Config.

// renamedKeys maps an older key to its current name.
var renamedKeys = map[string]string{
	"acl_agent_master_token":     "acl.tokens.agent_recovery",
	"acl_agent_token":            "acl.tokens.agent",
	"acl_datacenter":             "primary_datacenter",
	"acl_default_policy":         "acl.default_policy",
	"acl_down_policy":            "acl.down_policy",
	"acl_enable_key_list_policy": "acl.enable_key_list_policy",
	"acl_master_token":           "acl.tokens.initial_management",
	"acl_replication_token":      "acl.tokens.replication",
	"acl_token":                  "acl.tokens.default",
	"acl.tokens.agent_master":    "acl.tokens.agent_recovery",
	"acl.tokens.master":          "acl.tokens.initial_management",
	"ca_file":                    "tls.defaults.ca_file",
	"ca_path":                    "tls.defaults.ca_path",
	"cert_file":                  "tls.defaults.cert_file",
	"key_file":                   "tls.defaults.key_file",
	"non_voting_server":          "read_replica",
	"recursor":                   "recursors",
	"telemetry.statsite_prefix":  "telemetry.metrics_prefix",
	"tls_cipher_suites":          "tls.defaults.tls_cipher_suites",
	"tls_min_version":            "tls.defaults.tls_min_version",
	"ui":                         "ui_config.enabled",
	"ui_content_path":            "ui_config.content_path",
	"verify_incoming":            "tls.defaults.verify_incoming",
	"verify_incoming_https":      "tls.https.verify_incoming",
	"verify_incoming_rpc":        "tls.internal_rpc.verify_incoming",
	"verify_outgoing":            "tls.defaults.verify_outgoing",
	"verify_server_hostname":     "tls.internal_rpc.verify_server_hostname",
}

// satisfiedKeys load without a word, because Legate already does what they ask
// for or has no use for them: it never calls home, pushes ACL changes instead
// of caching them, and always serves Prometheus.
var satisfiedKeys = []string{
	"acl.disabled_ttl", "acl.policy_ttl", "acl.role_ttl", "acl.token_ttl", "acl_ttl", "acl_enforce_version_8",
	"build_date", "revision", "version", "version_metadata", "version_prerelease",
	"disable_anonymous_signature", "disable_coordinates", "disable_update_check",
	"disable_http_unprintable_char_filter", "disable_kv_key_validation",
	"encrypt_verify_incoming", "encrypt_verify_outgoing",
	"performance.leave_drain_time", "protocol", "raft_protocol", "reap", "reporting", "rpc.enable_streaming", "use_streaming_backend",
	"telemetry.disable_compat_1.9", "telemetry.disable_per_tenancy_usage_metrics",
	"telemetry.prometheus_retention_time", "telemetry.retry_failed_connection",
	"tls_prefer_server_cipher_suites",
}

// ignoredKeys load with one warning each, which gives the reason, unless their
// value leaves the feature off.
var ignoredKeys = map[string][]string{
	"there is no gossip": {
		"advertise_reconnect_timeout", "gossip_lan", "gossip_wan", "segment", "segments", "segment_limit", "segment_name_limit",
	},
	"there are no network coordinates": {"sync_coordinate_interval_min", "sync_coordinate_rate_target"},
	"WAN federation is not supported": {
		"acl.enable_token_replication", "enable_acl_replication", "connect.enable_mesh_gateway_wan_federation",
		"primary_gateways", "primary_gateways_interval", "reconnect_timeout_wan", "retry_interval_wan", "retry_join_wan",
		"retry_max_wan", "serf_wan", "serf_wan_allowed_cidrs", "start_join_wan", "translate_wan_addrs",
	},
	"cluster peering is not supported": {"peering.enabled", "peering.test_allow_peer_registrations"},
	"it belongs to Consul Enterprise or HCP": {
		"acl.msp_disable_bootstrap", "acl.tokens.managed_service_provider", "audit.rpc_enabled",
		"autopilot.disable_upgrade_migration", "autopilot.redundancy_zone_tag", "autopilot.upgrade_version_tag",
		"cloud", "dns_config.prefer_namespace", "license_path", "ui_config.hcp_enabled",
	},
	"changes are pushed to agents, which neither poll nor use Consul's RPC": {
		"ae_interval", "cache", "check_reap_interval",
		"limits.grpc_max_conns_per_client", "limits.rpc_client_timeout", "limits.rpc_max_conns_per_client",
		"performance.grpc_keepalive_interval", "performance.grpc_keepalive_timeout",
		"enable_xds_load_balancing", "performance.enable_xds_load_balancing", "xds",
	},
	"requests are not rate limited": {"limits.request_limits", "limits.rpc_max_burst", "limits.rpc_rate"},
	"Raft always uses a write-ahead log and pre-votes": {
		"raft_boltdb", "raft_logstore", "raft_prevote_disabled", "server_rejoin_age_max",
	},
	"only the built-in web interface is served": {
		"ui_dir", "ui_config.dir", "ui_config.dashboard_url_templates", "ui_config.metrics_provider",
		"ui_config.metrics_provider_files", "ui_config.metrics_provider_options_json", "ui_config.metrics_proxy",
	},
	"metrics go to Prometheus, statsd and DogStatsD only": {
		"telemetry.circonus_api_app", "telemetry.circonus_api_token", "telemetry.circonus_api_url",
		"telemetry.circonus_broker_id", "telemetry.circonus_broker_select_tag", "telemetry.circonus_check_display_name",
		"telemetry.circonus_check_force_metric_activation", "telemetry.circonus_check_id", "telemetry.circonus_check_instance_id",
		"telemetry.circonus_check_search_tag", "telemetry.circonus_check_tags", "telemetry.circonus_submission_interval",
		"telemetry.circonus_submission_url", "telemetry.statsite_address",
	},
	"auto_config is not supported": {
		"auto_config.authorization", "auto_config.dns_sans", "auto_config.intro_token", "auto_config.intro_token_file",
		"auto_config.ip_sans", "auto_config.server_addresses",
	},
	"the feature is not supported": {
		"connect.enable_serverless_plugin", "connect.proxy", "connect.proxy_defaults", "connect.test_ca_leaf_root_change_spread",
		"connect.virtual_ip_cidr_v4", "connect.virtual_ip_cidr_v6",
		"experiments", "ports.proxy_max_port", "ports.proxy_min_port", "telemetry.enable_host_metrics",
	},
}

// guardedKeys accept only the value that matches what Legate does. Any other
// is a warning or, where ignoring it would weaken security or leave the agent
// unable to join, an error.
var guardedKeys = map[string]guard{
	"disable_host_node_id": {accepts: "true", reason: "ignored: a node's ID is random, and not derived from its host; set node_id to choose one"},
	"disable_remote_exec":  {accepts: "true", reason: "ignored: remote exec is not supported"},
	"auto_config.enabled": {accepts: "false", fatal: true,
		reason: "auto_config is not supported: join with a token from `legate join-token create` and -join-token"},
	"connect.ca_provider": {accepts: "consul", fatal: true,
		reason: "only the built-in CA is supported: remove this key, and give your own root in connect.ca_config.private_key and root_cert"},
	"partition": {accepts: "default", fatal: true,
		reason: "admin partitions are not supported, so nothing would keep this agent apart from the others: remove this key, or run a cluster for each partition"},
	"serf_lan_allowed_cidrs": {fatal: true,
		reason: "not supported, and ignoring it would admit any address: remove it, and limit who may join with encrypt, TLS or join tokens"},
}

type guard struct {
	accepts string
	fatal   bool
	reason  string
}
