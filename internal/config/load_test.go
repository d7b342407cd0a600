package config

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf16"
)

func hostWith(addresses ...string) machine {
	return machine{
		name: func() (string, error) { return "host", nil },
		addresses: func() (found []netip.Addr, _ error) {
			for _, address := range addresses {
				found = append(found, netip.MustParseAddr(address))
			}
			return found, nil
		},
	}
}

// loadOn parses a command line, and loads it as the agent would on host.
func loadOn(t testing.TB, host machine, args ...string) (*Config, error) {
	t.Helper()
	var sources Sources
	set := flag.NewFlagSet("agent", flag.ContinueOnError)
	set.SetOutput(io.Discard)
	sources.DeclareFlags(set)
	if err := set.Parse(args); err != nil {
		return nil, err
	}
	return load(sources, host)
}

func tryLoad(t testing.TB, args ...string) (*Config, error) {
	t.Helper()
	return loadOn(t, hostWith("127.0.0.1", "10.0.0.5"), append([]string{"-data-dir=/data"}, args...)...)
}

func mustLoad(t testing.TB, args ...string) *Config {
	t.Helper()
	c, err := tryLoad(t, args...)
	if err != nil {
		t.Fatalf("loading %q: %v", args, err)
	}
	return c
}

// writeFiles moves the test into a new directory that holds the files.
func writeFiles(t testing.TB, files map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range files {
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func show(values ...any) string { return strings.TrimSpace(fmt.Sprintln(values...)) }

func TestSettings(t *testing.T) {
	for _, tc := range []struct {
		name, hcl string
		got       func(*Config) string
		want      string
	}{
		{"a client's defaults", ``, func(c *Config) string {
			return show(c.NodeName, c.Datacenter, c.DatacenterGiven, c.Connect.Enabled, c.LeaveOnTerminate, c.SkipLeaveOnInterrupt, c.Network)
		}, "host dc1 false true true false {10.0.0.5 10.0.0.5 0.0.0.0:8301 [tcp://127.0.0.1:8500] [] [] [] [127.0.0.1:8600]}"},
		{"a server stays when stopped", `server = true`, func(c *Config) string { return show(c.LeaveOnTerminate, c.SkipLeaveOnInterrupt) }, "false true"},
		{"expecting one server bootstraps", `server = true bootstrap_expect = 1`, func(c *Config) string { return show(c.Bootstrap, c.BootstrapExpect) }, "true 0"},
		{"both ways to say so", `server = true bootstrap = true bootstrap_expect = 1`, func(c *Config) string { return show(c.Bootstrap, c.BootstrapExpect) }, "true 0"},
		{"a negative HTTP bound is none", `http_config { read_timeout = "-1s" write_timeout = "-1s" max_header_bytes = -1 }`, func(c *Config) string { return show(c.HTTP.ReadTimeout) }, "-1s"},
		{"names are folded", `datacenter = "Dc1" domain = "Mesh.Example" log_level = "WARN"`, func(c *Config) string { return show(c.Datacenter, c.Domain, c.Level()) }, "dc1 mesh.example. WARN"},
		{"several client addresses", `client_addr = "127.0.0.2 [::1]" addresses { http = "unix:///run/l.sock 127.0.0.3" } ports { dns = -1 grpc = 9 }`,
			func(c *Config) string { return show(c.Network.HTTP, c.Network.DNS, c.Network.GRPC) }, "[unix:///run/l.sock tcp://127.0.0.3:8500] [] [tcp://127.0.0.2:9 tcp://[::1]:9]"},
		{"an address template", `bind_addr = "{{ printf \"127.0.0.%d\" 1 }}"`, func(c *Config) string { return show(c.Network.Advertise) }, "127.0.0.1"},
		{"tagged addresses", `advertise_addr_wan = "2001:db8::1" tagged_addresses { own = "x" }`, func(c *Config) string { return show(c.TaggedAddresses) },
			"map[lan:10.0.0.5 lan_ipv4:10.0.0.5 own:x wan:2001:db8::1 wan_ipv6:2001:db8::1]"},
		{"recursors get a port", `recursors = ["10.0.0.1", "::1", "ns.test:54", "10.0.0.1:53"]`, func(c *Config) string { return show(c.Recursors) }, "[10.0.0.1:53 [::1]:53 ns.test:54]"},
		{"old ACL keys", `acl_datacenter = "dc1" acl_default_policy = "deny" acl { tokens { master = "root" agent = "new" } } acl_agent_token = "old"`, func(c *Config) string {
			return show(c.ACL.Enabled, c.ACL.DefaultPolicy, string(c.ACL.Tokens.InitialManagement), string(c.ACL.Tokens.Agent))
		}, "true deny root new"},
		{"a protocol overrides the TLS defaults", `tls { https { verify_incoming = false } defaults { ca_file = "ca" cert_file = "c" key_file = "k" verify_incoming = true } }`,
			func(c *Config) string {
				return show(c.TLS.HTTPS.VerifyIncoming, c.TLS.HTTPS.CAFile, c.TLS.InternalRPC.VerifyIncoming)
			}, "false ca true"},
		{"old TLS keys only add", `ca_file = "ca" cert_file = "c" key_file = "k" verify_incoming = true verify_incoming_https = false verify_server_hostname = true`,
			func(c *Config) string { return show(c.TLS.HTTPS.VerifyIncoming, c.TLS.InternalRPC.VerifyOutgoing) }, "true true"},
		{"an old-style gRPC port speaks TLS", `cert_file = "c" key_file = "k" ports { https = 8501 grpc = 8502 }`, func(c *Config) string { return show(c.Network.GRPC, c.Network.GRPCTLS) }, "[] [tcp://127.0.0.1:8502]"},
		{"a new-style one does not", `tls { defaults { cert_file = "c" key_file = "k" } } ports { https = 8501 grpc = 8502 }`, func(c *Config) string { return show(c.Network.GRPC, c.Network.GRPCTLS) }, "[tcp://127.0.0.1:8502] []"},
		{"the CA's settings", `connect { ca_provider = "consul" ca_config { leaf_cert_ttl = "1h" PrivateKeyType = "rsa" } }`,
			func(c *Config) string { return show(c.Connect.CA.LeafCertTTL, c.Connect.CA.PrivateKeyType) }, "1h0m0s rsa"},
		{"a service in mixed case", `{"services":[{"Name":"db","Checks":[{"Name":"a","TTL":"9s"}]}]}`,
			func(c *Config) string { return show(c.Services[0].Name, time.Duration(c.Services[0].Checks[0].TTL)) }, "db 9s"},
		{"repeated blocks are separate services", `service { name = "a" } service { name = "b" connect { sidecar_service {} } } check { id = "c" ttl = "1s" }`,
			func(c *Config) string { return show(len(c.Services), c.Services[1].HasSidecar(), c.Checks[0].ID) }, "2 true c"},
		{"a watch takes one tag or several", `watches = [{type = "service" service = "a" tag = "x" args = ["true"]}, {type = "service" service = "a" tag = ["x", "y"] handler = "true"}]`,
			func(c *Config) string { return show(c.Watches[0].Tags, c.Watches[1].Tags) }, "[x] [x y]"},
		{"config entries", `config_entries { bootstrap { kind = "proxy-defaults" name = "global" } bootstrap = [{Kind = "service-defaults" Name = "web"}] }`,
			func(c *Config) string { return show(c.BootstrapEntries[0].GetKind(), c.BootstrapEntries[1].GetName()) }, "proxy-defaults web"},
		{"the audit log's default sink", `audit { enabled = true }`, func(c *Config) string { return show(c.Audit.Sinks["default"].Path) }, filepath.FromSlash("/data/audit/audit.json")},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := mustLoad(t, "-hcl", tc.hcl)
			if got := tc.got(c); got != tc.want {
				t.Errorf("got  %s\nwant %s", got, tc.want)
			}
			if len(c.Warnings) > 0 {
				t.Errorf("warnings: %q", c.Warnings)
			}
		})
	}
}

func TestErrorsNameFileLineAndKey(t *testing.T) {
	for _, tc := range []struct{ text, want string }{
		{`{"dns_config":{"service_ttl":{"*":"0s"} "node_ttl":"0s"}, "not_a_key":true}`, "a.hcl:1: "},
		{"acl = \"read\"\nkey_prefix \"\" { policy = \"read\" }", "a.hcl:2: key_prefix: unknown key"},
		{`service "web" { policy = "write" }`, "a.hcl:1: service.web: unknown key"},
		{"\nports { htpp = 1 }", `a.hcl:2: ports.htpp: unknown key (did you mean "http"?)`},
		{`peering { enable = true }`, "a.hcl:1: peering: unknown key"},
		{"services = [{name = \"a\"},\n{name = \"b\"\nport = \"x\"}]", "a.hcl:3: services[1].port: expected a number"},
		{"\ncheck { name = \"a\" tcp = \"h:1\" ttl = \"1s\" }", "a.hcl:2: check: Invalid check \"a\": TCP and TTL cannot both be set"},
		{`service { name = "a" check { args = ["x"] interval = "1s" } }`, "a.hcl:1: service: Scripts are disabled"},
		{`watches = [{type = "key" args = ["x"]}]`, "watches[0]: Must specify a single key"},
		{`watches = [{type = "key" key = "k" prefix = "p" args = ["x"]}]`, "takes no prefix"},
		{`watches = [{type = "nodes"}]`, "needs a handler"},
		{`watches = [{type = "nodes" handler_type = "http" http_handler_config { path = "x" }}]`, "must be a URL"},
		{`config_entries { bootstrap { kind = "nope" name = "x" } }`, "a.hcl:1: config_entries.bootstrap[0]"},
		{`check { id = "c" ttl = "1s" service_id = "web" }`, `a.hcl:1: check: ServiceID "web" does not exist`},
		{"\nserver =\u00a0true", "a.hcl:2: not valid HCL: the special space U+00A0"},
		{`node_name = “a”`, `'“' cannot quote a string`},
		{`check { name = "a" ttl = 30 }`, `a.hcl:1: check: check "a": ttl is 30ns: write it with a unit`},
		{`service { name = "a" check { tcp = "h:1" interval = "1s" timeout = 5 } }`, `timeout is 5ns`},
		{`check { name = "a" ttl = "1s" interval = "1s" }`, "Interval and TTL cannot both be specified"},
		{`[1]`, "a.hcl:1: expected an object of settings"},
		{`bootstrap = true`, "a.hcl:1: bootstrap: 'bootstrap = true' requires 'server = true'"},
		{`server = true bootstrap = true bootstrap_expect = 3`, "mutually exclusive"},
		{`server = true read_replica = true bootstrap = true`, "never votes"},
		{`datacenter = "a b"`, "a.hcl:1: datacenter: "},
		{`node_id = "x"`, "not a UUID"},
		{`node_meta { consul-x = "y" }`, "reserved"},
		{`bind_addr = "10.0.0.1:80"`, "a.hcl:1: bind_addr: \"10.0.0.1:80\" is not an IP address"},
		{`bind_addr = "{{ Nope }}"`, "bad address template"},
		{`advertise_addr = "0.0.0.0"`, "cannot be 0.0.0.0"},
		{`advertise_addr_ipv4 = "::1"`, "other address family"},
		{`ports { http = 70000 }`, "a.hcl:1: ports.http: invalid port"},
		{`ports { dns = 8500 }`, "a.hcl:1: ports.dns: 127.0.0.1:8500 is already configured for ports.http"},
		{`ports { sidecar_min_port = 30000 }`, "not a range"},
		{`addresses { dns = "unix:///x" }`, "Unix socket"},
		{`retry_join = ["a,b"]`, "not an address"},
		{`retry_interval = "5"`, "invalid duration"},
		{`dns_config { node_ttl = "-1s" }`, "a.hcl:1: dns_config.node_ttl: cannot be negative"},
		{`performance { raft_multiplier = 11 }`, "from 1 to 10"},
		{`acl_default_policy = "Deny"`, "a.hcl:1: acl.default_policy: \"Deny\" must be one of allow, deny"},
		{`log_level = "loud"`, "not a log level"},
		{`alt_domain = "node.x"`, "cannot start with"},
		{`http_config { response_headers { X = "a\nb" } }`, "control character"},
		{`http_config { block_endpoints = ["v1/kv"] }`, "would block nothing"},
		{`verify_incoming = true`, "a.hcl:1: tls.defaults.verify_incoming: needs ca_file"},
		{`verify_outgoing = true`, "a.hcl:1: tls.defaults.verify_outgoing: needs ca_file"},
		{`cert_file = "c"`, "needs key_file"},
		{`tls { https { tls_min_version = "1.3" } }`, "tls.https.tls_min_version: "},
		{`tls_cipher_suites = "ROT13"`, "not a cipher suite"},
		{`auto_encrypt { allow_tls = true }`, "only be used on a server"},
		{`connect { ca_config { leaf_cert_ttl = "1s" } }`, "LeafCertTTL"},
		{`connect { ca_provider = "vault" }`, "only the built-in CA"},
		{`auto_config { enabled = true }`, "join-token"},
		{`serf_lan_allowed_cidrs = ["10.0.0.0/8"]`, "admit any address"},
		{`server = true primary_datacenter = "far" acl { enabled = true }`, "anyone could bootstrap"},
		{`retry_join = ["provider=aws secret_access_key=s3cret"]`, "could never join"},
		{`encrypt = "s3cret"`, "legate keygen"},
	} {
		t.Run(tc.want, func(t *testing.T) {
			writeFiles(t, map[string]string{"a.hcl": tc.text})
			_, err := tryLoad(t, "-config-file=a.hcl")
			if err == nil || !strings.Contains(err.Error(), tc.want) || strings.Contains(err.Error(), "s3cret") {
				t.Errorf("%s\nerror = %v\nwant %q and no secret", tc.text, err, tc.want)
			}
		})
	}
}

func TestOneWarningEach(t *testing.T) {
	for hcl, want := range map[string]string{
		`gossip_lan { probe_interval = "1s" probe_timeout = "1s" }`: "gossip_lan: ignored: there is no gossip",
		`peering { enabled = true }`:                                "peering.enabled: ignored",
		`disable_remote_exec = false`:                               "remote exec",
		`retry_join = ["provider=aws tag_key=x", "10.0.0.1"]`:       "cloud auto-join",
		`node_name = "a" node_name = "b"`:                           "node_name: set twice",
		`service { name = "a" } service { name = "a" }`:             "replaces the one with the same ID",
		`ports { https = 8501 }`:                                    "no cert_file",
		`server = true bootstrap_expect = 2`:                        "odd number",
	} {
		if got := mustLoad(t, "-hcl", hcl).Warnings; len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("%s: warnings = %q, want one with %q", hcl, got, want)
		}
	}
	off := `{"segments": null, "peering": {"enabled": false}, "disable_update_check": true, "telemetry": {"disable_compat_1.9": true}, "addresses": {}, "acl": {"tokens": {}}, "partition": ""}`
	if got := mustLoad(t, "-hcl", off).Warnings; len(got) != 0 {
		t.Errorf("features that are off warn: %q", got)
	}
}

func TestLaterSourcesWinAndListsJoin(t *testing.T) {
	writeFiles(t, map[string]string{
		"d/1.json":     `{"node_name": "one", "datacenter": "one", "domain": "one", "retry_join": ["a"], "ports": {"http": 1, "dns": 2}}`,
		"d/2.hcl":      `node_name = "two" datacenter = "two" domain = "two" ports { http = 3 }`,
		"d/empty.json": ``,
		"d/._2.hcl":    "\x00\x05\x16\x07",
		"d/notes.txt":  `not configuration`,
		"d/sub/3.hcl":  `not read`,
		"token":        "\ufeffthe-token\r\n",
	})
	c := mustLoad(t, "-hcl", `domain = "hcl"`, "-datacenter=flag", "-domain=flag", "-config-dir=d", "-retry-join=b", "-node-meta=k:v:w", "-join-token=@token")
	got := show(c.NodeName, c.Datacenter, c.Domain, c.RetryJoin, c.Ports.HTTP, c.Ports.DNS, c.NodeMeta, string(c.JoinToken), len(c.Files))
	if want := "two flag hcl. [a b] 3 2 map[k:v:w] the-token 3"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if len(c.Warnings) != 1 || !strings.Contains(c.Warnings[0], "notes.txt: skipped") {
		t.Errorf("warnings = %q, want one about notes.txt", c.Warnings)
	}
}

func TestEveryFlagSetsAKnownKey(t *testing.T) {
	for _, f := range keyFlags {
		if _, err := tryLoad(t, "-"+f.name+"="+map[flagKind]string{valueFlag: "1", switchFlag: "true", pairFlag: "a:b"}[f.kind]); err != nil {
			if text := err.Error(); strings.Contains(text, "unknown key") || !strings.HasPrefix(text, "-"+f.name+": ") {
				t.Errorf("-%s: error %q should be about its value, and name the flag", f.name, text)
			}
		}
	}
}

func TestAdvertisedAddress(t *testing.T) {
	for _, tc := range []struct {
		host     machine
		args     []string
		want     string
		warnings int
	}{
		{hostWith("127.0.0.1", "11.0.0.7", "192.168.1.2", "fe80::1"), nil, "192.168.1.2", 0},
		{hostWith("10.0.0.1", "172.17.0.1"), nil, "10.0.0.1", 1},
		{hostWith("127.0.0.1"), nil, "127.0.0.1", 1},
		{hostWith("10.0.0.1", "2001:db8::1"), []string{"-bind=[::]"}, "2001:db8::1", 0},
		{hostWith("11.0.0.7"), []string{"-join-token=t"}, "11.0.0.7", 0},
		{hostWith("10.0.0.1"), []string{"-dev"}, "127.0.0.1", 0},
	} {
		c, err := loadOn(t, tc.host, append(tc.args, "-data-dir=d")...)
		if err != nil || c.Network.Advertise.String() != tc.want || len(c.Warnings) != tc.warnings {
			t.Errorf("want %s with %d warnings, got %+v, %v", tc.want, tc.warnings, c, err)
		}
	}
	if _, err := loadOn(t, hostWith("11.0.0.7"), "-data-dir=d"); err == nil {
		t.Error("a public address was advertised without being asked for")
	}
}

func TestFilesReadTheSameHoweverSaved(t *testing.T) {
	const text = "node_meta { city = \"Zürich\" }\nservice {\n  name = \"web\"\n  check {\n    ttl = \"5s\"\n    notes = <<EOT\ntwo\nlines\nEOT\n  }\n}\n"
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	var littleEndian, bigEndian []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + crlf)) {
		littleEndian = append(littleEndian, byte(unit), byte(unit>>8))
		bigEndian = append(bigEndian, byte(unit>>8), byte(unit))
	}
	loadText := func(saved string) *Config {
		writeFiles(t, map[string]string{"a.hcl": saved})
		return mustLoad(t, "-config-file=a.hcl")
	}
	clean := loadText(text)
	for name, saved := range map[string]string{
		"BOM": "\ufeff" + text, "CRLF": crlf, "UTF-16LE": string(littleEndian), "UTF-16BE": string(bigEndian),
		"UTF-16LE with no mark": string(littleEndian[2:]), "UTF-16BE with no mark": string(bigEndian[2:]),
	} {
		if got := loadText(saved); !reflect.DeepEqual(got, clean) {
			t.Errorf("%s reads as %+v, want %+v", name, got.Services, clean.Services)
		}
	}
}

func TestSecretsDoNotPrint(t *testing.T) {
	c := mustLoad(t, "-join-token=s3cret", "-hcl", `acl { tokens { agent = "s3cret" } } watches = [{type = "nodes" token = "s3cret" args = ["x"]}]`)
	encoded, err := json.Marshal(c)
	if err != nil {
		t.Fatal(err)
	}
	if printed := fmt.Sprintf("%s %v %+v %#v", encoded, c, c, c); strings.Contains(printed, "s3cret") {
		t.Errorf("a secret shows in %s", printed)
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(`server = true ports { http = 1 } acl { tokens { master = "x" } } tls { https { verify_incoming = true } }`)
	f.Add(`{"services": [{"name": "a", "checks": [null, {"ttl": 5}]}, null], "acl": [{"tokens": [{}]}], "watches": {}}`)
	f.Add(`audit { enabled = true sink "a" { path = "p" } } client_addr = "unix:// ::" recursors = "[::]:1"`)
	f.Fuzz(func(t *testing.T, text string) {
		if strings.ContainsAny(text, `@\`) || strings.Contains(text, "{{") {
			return // these could read a file or run a template on the real machine
		}
		c, err := tryLoad(t, "-hcl", text)
		if (c == nil) == (err == nil) {
			t.Fatalf("Load returned %v and %v", c, err)
		}
		if err == nil && (!c.Network.Advertise.IsValid() || c.NodeName == "") {
			t.Fatalf("an incomplete configuration loaded: %+v", c)
		}
	})
}
