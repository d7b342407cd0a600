package config

import (
	"encoding/base64"
	"fmt"
	"maps"
	"net"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/pki"
	"github.com/legate-mesh/legate/internal/telemetry"
)

var (
	datacenterName = regexp.MustCompile(`^[a-z0-9_-]+$`)
	dnsName        = regexp.MustCompile(`^([a-zA-Z0-9_-]{1,63}\.)+$`)
	urlPath        = regexp.MustCompile(`^/([a-zA-Z0-9_-]+/)+$`)
)

// validate checks a completed configuration, and reports every fault.
func (l *loader) validate() {
	l.validateIdentity()
	l.validateSigns("", reflect.ValueOf(l.Config).Elem())
	l.validateCluster()
	l.validateAccess()
	l.validateTLS()
	l.validateHTTP()
	l.validateDNS()
	l.validateOutputs()
	l.validateDefinitions()
}

func (l *loader) oneOf(key, value string, allowed ...string) {
	if !slices.Contains(allowed, value) {
		l.fail(key, "%.40q must be one of %s", value, strings.Join(allowed, ", "))
	}
}

func (l *loader) positive(key string, value int64) {
	if value == 0 { // validateSigns reports a negative one
		l.fail(key, "must be greater than zero")
	}
}

// mayBeNegative lists the keys for which a negative number has a meaning, or a check of its own.
var mayBeNegative = []string{
	"http_config.max_header_bytes", "http_config.read_timeout", "http_config.write_timeout",
	"ports", "log_rotate_max_files", "limits.http_max_conns_per_client", "connect.ca_config"}

// validateSigns refuses a negative count or duration anywhere in a block.
func (l *loader) validateSigns(prefix string, block reflect.Value) {
	for field, value := range block.Fields() {
		name := field.Tag.Get("key")
		switch key := prefix + name; {
		case name == "-" || !field.IsExported() || slices.Contains(mayBeNegative, key):
		case field.Anonymous:
			l.validateSigns(prefix, value)
		case value.Kind() == reflect.Struct:
			l.validateSigns(key+".", value)
		case value.CanInt() && value.Int() < 0:
			l.fail(key, "cannot be negative")
		}
	}
}

func (l *loader) validateIdentity() {
	if !datacenterName.MatchString(l.Datacenter) {
		l.fail("datacenter", "%.60q may hold only letters, digits, '-' and '_'", l.Datacenter)
	}
	switch {
	case strings.ContainsFunc(l.NodeName, unicode.IsControl):
		l.fail("node_name", "%.60q holds a control character", l.NodeName)
	case !dnsName.MatchString(l.NodeName + "."):
		l.warn("node_name", "%.80q will not be discoverable via DNS: use letters, digits and '-', at most 63 between dots", l.NodeName)
	}
	if l.NodeID != "" && !model.IsID(l.NodeID) {
		l.fail("node_id", "%.60q is not a UUID", l.NodeID)
	}
	l.check("node_meta", model.ValidateMeta("Node metadata", l.NodeMeta, false))
	if l.DataDir == "" && !l.Dev {
		l.fail("data_dir", "cannot be empty: set it or -data-dir to a directory for the agent's state, or try Legate out with -dev")
	}
	if l.Locality.Zone != "" && l.Locality.Region == "" {
		l.fail("locality.zone", "needs locality.region too")
	}
}

// validateRole checks the bootstrap keys as they were written.
func (l *loader) validateRole() {
	switch {
	case l.Bootstrap && !l.Server:
		l.fail("bootstrap", "'bootstrap = true' requires 'server = true'")
	case l.BootstrapExpect > 0 && !l.Server:
		l.fail("bootstrap_expect", "'bootstrap_expect > 0' requires 'server = true'")
	case l.BootstrapExpect > 1 && l.Bootstrap:
		l.fail("bootstrap_expect", "'bootstrap_expect > 0' and 'bootstrap = true' are mutually exclusive")
	case l.BootstrapExpect > 1 && l.Dev:
		l.fail("bootstrap_expect", "not allowed in dev mode, which runs one server: use -server and -data-dir")
	case l.ReadReplica && !l.Server:
		l.fail("read_replica", "requires 'server = true'")
	case l.ReadReplica && (l.Bootstrap || l.BootstrapExpect == 1 || l.Dev):
		l.fail("read_replica", "a server that never votes cannot start a cluster by itself")
	case l.BootstrapExpect > 0 && l.BootstrapExpect%2 == 0:
		l.warn("bootstrap_expect", "%d servers survive no more failures than %d would; use an odd number", l.BootstrapExpect, l.BootstrapExpect-1)
	}
}

func (l *loader) validateCluster() {
	if l.Performance.RaftMultiplier > 10 {
		l.fail("performance.raft_multiplier", "must be from 1 to 10")
	}
	if l.Encrypt != "" {
		key, err := base64.StdEncoding.DecodeString(string(l.Encrypt))
		if err != nil || !slices.Contains([]int{16, 24, 32}, len(key)) {
			l.fail("encrypt", "invalid key: it must be 16, 24 or 32 bytes in base64, as `legate keygen` prints")
		}
	}
	if l.PrimaryDatacenter != l.Datacenter && (l.DatacenterGiven || l.JoinToken == "") {
		if l.Server && l.ACL.Enabled {
			l.fail("primary_datacenter", "WAN federation is not supported, so this datacenter would not get the ACLs of %.60q, and anyone could bootstrap its own: remove this key to run it by itself", l.PrimaryDatacenter)
		} else {
			l.warn("primary_datacenter", "ignored: WAN federation is not supported")
		}
	}
	if l.Snapshot.Interval > 0 && l.Snapshot.Path == "" && l.Dev {
		l.fail("snapshot.interval", "needs snapshot.path under -dev, which has no data directory")
	}
	l.positive("retry_interval", int64(l.RetryInterval))
	l.positive("check_output_max_size", int64(l.CheckOutputMaxSize))
}

func (l *loader) validateAccess() {
	l.oneOf("acl.default_policy", l.ACL.DefaultPolicy, "allow", "deny")
	l.oneOf("acl.down_policy", l.ACL.DownPolicy, "allow", "deny", "extend-cache", "async-cache")
	l.check("connect.ca_config", pki.CheckChange(l.Connect.CA))
	if l.DefaultIntentionPolicy != "" {
		l.oneOf("default_intention_policy", l.DefaultIntentionPolicy, "allow", "deny")
	}
	if !l.ACL.Enabled && l.ACL.DefaultPolicy == "deny" && l.JoinToken == "" {
		l.warn("acl.default_policy", "has no effect until acl.enabled is true")
	}
	if l.EnableScriptChecks && !l.ACL.Enabled && len(l.HTTP.AllowWriteFrom) == 0 {
		l.warn("enable_script_checks", "without ACLs, anyone who reaches the HTTP API can run programs here; use enable_local_script_checks instead")
	}
}

func (l *loader) validateHTTP() {
	for _, name := range slices.Sorted(maps.Keys(l.HTTP.ResponseHeaders)) {
		l.check("http_config.response_headers", validateHeader(name, l.HTTP.ResponseHeaders[name]))
	}
	for _, prefix := range l.HTTP.BlockEndpoints {
		if !strings.HasPrefix(prefix, "/") {
			l.fail("http_config.block_endpoints", "%.80q would block nothing: a path starts with a slash", prefix)
		}
	}
	if path := l.UI.ContentPath; !urlPath.MatchString(path) || strings.HasPrefix(path, "/v1/") {
		l.fail("ui_config.content_path", "%.80q must be a path of letters, digits, '-' and '_', outside /v1/", path)
	}
	if l.UnixSockets.Mode != "" {
		l.check("unix_sockets.mode", validateMode(l.UnixSockets.Mode))
	}
	l.positive("limits.kv_max_value_size", int64(l.Limits.KVMaxValueSize))
	l.positive("limits.txn_max_req_len", int64(l.Limits.TxnMaxReqLen))
	l.positive("limits.restore_max_size", l.Limits.RestoreMaxSize)
	l.positive("default_query_time", int64(l.DefaultQueryTime))
	l.positive("max_query_time", int64(l.MaxQueryTime))
}

func validateMode(mode string) error {
	if _, err := strconv.ParseUint(mode, 8, 9); err != nil {
		return fmt.Errorf(`%.20q is not a file mode: write one in octal and in quotes, such as "0660"`, mode)
	}
	return nil
}

func (l *loader) validateDNS() {
	if !dnsName.MatchString(l.Domain) {
		l.fail("domain", "%.80q is not a DNS name", l.Domain)
	}
	if l.AltDomain != "" {
		first, _, _ := strings.Cut(l.AltDomain, ".")
		if !dnsName.MatchString(l.AltDomain) {
			l.fail("alt_domain", "%.80q is not a DNS name", l.AltDomain)
		} else if slices.Contains([]string{"service", "connect", "node", "query", "addr", l.Datacenter}, first) {
			l.fail("alt_domain", "cannot start with %q, which has a meaning in a query", first)
		}
	}
	l.oneOf("dns_config.recursor_strategy", l.DNS.RecursorStrategy, "sequential", "random")
	for name, ttl := range l.DNS.ServiceTTL {
		if ttl < 0 {
			l.fail("dns_config.service_ttl", "the TTL of %.60q cannot be negative", name)
		}
	}
}

func (l *loader) validateOutputs() {
	_, err := telemetry.ParseLevel(l.LogLevel)
	l.check("log_level", err)
	_, err = telemetry.ParseSyslogFacility(l.SyslogFacility)
	l.check("syslog_facility", err)
	for _, rule := range l.Telemetry.PrefixFilter {
		if !strings.HasPrefix(rule, "+") && !strings.HasPrefix(rule, "-") {
			l.warn("telemetry.prefix_filter", "%.80q is ignored: a rule starts with + or -", rule)
		}
	}
	for key, address := range map[string]string{"statsd_address": l.Telemetry.StatsdAddress, "dogstatsd_addr": l.Telemetry.DogstatsdAddr} {
		if _, _, err := net.SplitHostPort(address); address != "" && err != nil && !strings.HasPrefix(address, unixScheme) {
			l.fail("telemetry."+key, "%.80q must be HOST:PORT or unix://PATH", address)
		}
	}
	if l.Audit.Enabled && len(l.Audit.Sinks) == 0 && l.Dev {
		l.fail("audit.enabled", "needs a sink with a path under -dev, which has no data directory")
	}
	for _, name := range slices.Sorted(maps.Keys(l.Audit.Sinks)) {
		sink, key := l.Audit.Sinks[name], "audit.sink."+name
		l.oneOf(key+".type", sink.Type, "file")
		l.oneOf(key+".format", sink.Format, "json")
		l.oneOf(key+".delivery_guarantee", sink.DeliveryGuarantee, "best-effort")
		l.check(key+".mode", validateMode(sink.Mode))
		if sink.Path == "" {
			l.fail(key, "needs a path")
		}
	}
}
