package config

import (
	"path/filepath"
	"strings"
	"testing"
)

// The keys of Consul 1.22's reference pages on ACLs, the UI, joining and the log.
func TestDocumentedKeysLoadWithAtMostOneWarning(t *testing.T) {
	for wantWarnings, settings := range [][]string{{
		`acl { enabled = true default_policy = "deny" down_policy = "async-cache" enable_key_list_policy = true enable_token_persistence = true }`,
		`acl { policy_ttl = "1m" role_ttl = "1m" token_ttl = "1m" }`,
		`acl { tokens { initial_management = "a" default = "a" agent = "a" agent_recovery = "a" } }`,
		`acl { tokens { config_file_service_registration = "a" dns = "a" replication = "a" master = "a" agent_master = "a" } }`,
		`acl_datacenter = "dc1" acl_default_policy = "deny" acl_down_policy = "deny" acl_enforce_version_8 = true acl_ttl = "1m"`,
		`acl_agent_master_token = "a" acl_agent_token = "a" acl_master_token = "a" acl_replication_token = "a" acl_token = "a"`,
		`ui = true ui_config { enabled = true content_path = "/console/" }`,
		`rejoin_after_leave = true retry_join = ["a", "[::1]:8301"] retry_interval = "5s" retry_max = 3 start_join = ["b"]`,
		`log_file = "a.log" log_rotate_duration = "1h" log_rotate_bytes = 9 log_rotate_max_files = -1 log_level = "trace" log_json = true`,
		`enable_syslog = true syslog_facility = "local3" disable_host_node_id = true`,
		`acl { enabled = true } audit { enabled = true sink "My sink" { type = "file" format = "json" path = "a.json" mode = "0600"
			delivery_guarantee = "best-effort" rotate_duration = "1h" rotate_max_files = 2 rotate_bytes = 9 } }`,
	}, {
		`acl { enable_token_replication = true }`,
		`acl { tokens { managed_service_provider { accessor_id = "a" secret_id = "b" } } }`,
		`enable_acl_replication = true`,
		`ui_dir = "d"`,
		`ui_config { dir = "d" }`,
		`ui_config { metrics_provider = "prometheus" }`,
		`ui_config { metrics_provider_files = ["/a.js"] }`,
		`ui_config { metrics_provider_options_json = "{}" }`,
		`ui_config { metrics_proxy { base_url = "http://p" path_allowlist = ["/q"] add_headers = [{ name = "a" value = "b" }] } }`,
		`ui_config { dashboard_url_templates { service = "http://g/{{Service.Name}}" } }`,
		`retry_join_wan = ["a", "b"]`,
		`start_join_wan = ["a"]`,
		`retry_interval_wan = "5s"`,
		`disable_host_node_id = false`,
	}} {
		for _, hcl := range settings {
			if got := mustLoad(t, "-hcl", hcl).Warnings; len(got) != wantWarnings {
				t.Errorf("%s: warnings = %q, want %d", hcl, got, wantWarnings)
			}
		}
	}
}

func TestDocumentedSideEffects(t *testing.T) {
	writeFiles(t, map[string]string{"there": ""})
	ui, log := func(c *Config) string { return show(c.UI.Enabled) }, func(c *Config) string { return filepath.ToSlash(c.LogFile) }
	for _, tc := range []struct {
		flags string
		got   func(*Config) string
		want  string
	}{
		{"-ui-dir=d", ui, "true"},
		{`-hcl=ui_config{dir="d"}`, ui, "true"},
		{`-hcl=ui_config{dir=""}`, ui, "false"},
		{"-join=a -retry-join=b -join=b", func(c *Config) string { return show(c.StartJoin, c.RetryJoin) }, "[] [a b]"},
		{"-log-file=logs/", log, "logs/consul.log"},
		{"-log-file=agent", log, "agent.log"},
		{"-log-file=agent.txt", log, "agent.txt"},
		{"-log-file=there", log, "there"},
	} {
		if got := tc.got(mustLoad(t, strings.Fields(tc.flags)...)); got != tc.want {
			t.Errorf("%s: got %s, want %s", tc.flags, got, tc.want)
		}
	}
}

func TestARepeatedFlagWarnsOnce(t *testing.T) {
	if got := mustLoad(t, "-retry-join-wan=a", "-retry-join-wan=b").Warnings; len(got) != 1 {
		t.Errorf("warnings = %q, want one", got)
	}
}
