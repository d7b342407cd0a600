package entry

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/document"
	"github.com/legate-mesh/legate/internal/model"
)

func decodeText(text string) (api.ConfigEntry, error) {
	node, err := document.Parse([]byte(text))
	if err != nil {
		return nil, err
	}
	return Decode(node)
}

func head(kind string) string { return `Kind = "` + kind + `"` + "\nName = \"web\"\n" }

// valid pairs entries with a part of the JSON that they must come back as.
var valid = []struct{ text, want string }{
	{head("service-defaults") + `protocol = "HTTP" upstream_config { defaults { passive_health_check { interval = "1s" } } }`, `"Protocol":"http"`},
	{`kind = "proxy-defaults" config { protocol = "grpc" Nested { KeepCase = 1 } }`, `"Config":{"Nested":{"KeepCase":1},"protocol":"grpc"}`},
	{`{"Kind": "mesh", "Name": "mesh", "tls": {"incoming": {"tls_min_version": "TLSv1_2"}}}`, `"TLSMinVersion":"TLSv1_2"`},
	{head("service-intentions") + `Sources = [{Name = "*" Action = "deny"}, {Name = "api" Action = "allow"}]`, `[{"Name":"api","Action":"allow","Precedence":9,"Type":"consul"}`},
	{head("service-intentions") + `Sources { Name = "a" Permissions { Action = "deny" HTTP { PathPrefix = "/." Methods = ["get"] } } }`, `"Methods":["GET"]`},
	{head("service-router") + `Routes { Match { HTTP { path_prefix = "/a" } } Destination { request_timeout = "1500ms" prefix_rewrite = "/" } }`, `"RequestTimeout":"1.5s"`},
	{head("service-splitter") + `Splits = [{Weight = 33.333}, {Weight = 66.667 Service = "b"}]`, `"Weight":33.33`},
	{head("service-resolver") + `Namespace = "default" Subsets { v1 { Filter = "Service.Meta.v == 1" } } Failover { "*" { Datacenters = ["dc2"] } }`, `"Name":"web","Subsets"`},
	{head("ingress-gateway") + `Listeners { Port = 80 Services { Name = "a" } }`, `"Protocol":"tcp"`},
	{head("terminating-gateway") + `Services { Name = "*" ca_file = "ca.pem" }`, `"CAFile":"ca.pem"`},
	{head("api-gateway") + `Listeners { Port = 443 Protocol = "http" Hostname = "*.a.test" TLS { Certificates { Name = "c" } } }`, `"Kind":"inline-certificate"`},
	{head("http-route") + `Parents { Name = "gw" } Rules { Matches { Method = "get" } Services { Name = "a" } }`, `"Kind":"api-gateway"`},
	{head("tcp-route") + `Services { Name = "a" }`, `"Services":[{"Name":"a"}]`},
	{head("file-system-certificate") + `Certificate = "a.pem" private_key = "a.key"`, `"PrivateKey":"a.key"`},
	{head("jwt-provider") + `JSONWebKeySet { Local { JWKS = "e30=" } }`, `"ClockSkewSeconds":30`},
	{`Kind = "exported-services" Name = "default" Services { Name = "a" Consumers { Partition = "other" } }`, `"Kind":"exported-services"`},
	{head("sameness-group") + `Members { Peer = "east" }`, `"Peer":"east"`},
	{head("control-plane-request-limit") + `Mode = "enforcing" KV { read_rate = 5 }`, `"KV":{"ReadRate":5`},
	{head("rate-limit") + `config { readRate = 2 }`, `"ReadRate":2`},
}

// storedAgain returns the JSON of e after it went through its stored form.
func storedAgain(t *testing.T, e api.ConfigEntry) string {
	t.Helper()
	data, err := Stored{e}.MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	var loaded Stored
	if err := loaded.UnmarshalBinary(data); err != nil {
		t.Fatalf("%s does not load: %v", data, err)
	}
	body, err := json.Marshal(loaded.ConfigEntry)
	if err != nil {
		t.Fatal(err)
	}
	return string(body)
}

func TestEveryKindComesBackAsItWasWritten(t *testing.T) {
	untried := slices.DeleteFunc(Kinds(), func(kind string) bool { return kind == api.InlineCertificate })
	for _, c := range valid {
		e, err := decodeText(c.text)
		if err != nil {
			t.Errorf("%s: %v", c.text, err)
			continue
		}
		untried = slices.DeleteFunc(untried, func(kind string) bool { return kind == e.GetKind() })
		read := storedAgain(t, Stamped(e, model.Indexes{CreateIndex: 3, ModifyIndex: 4}))
		if !strings.Contains(read, c.want) || !strings.Contains(read, `"ModifyIndex":4`) || e.GetModifyIndex() != 0 {
			t.Errorf("%s came back as %s, want %s in it", c.text, read, c.want)
		}
		// What `config read` prints must be fit for `config write`.
		if again, err := decodeText(read); err != nil || storedAgain(t, again) != read {
			t.Errorf("%s cannot be written back: %v", read, err)
		}
	}
	if len(untried) > 0 {
		t.Errorf("no example of %v", untried)
	}
}

func TestAWrongEntryIsRefusedByItsField(t *testing.T) {
	source := func(body string) string { return head("service-intentions") + `Sources { Name = "a" ` + body + ` }` }
	permission := func(http string) string { return source(`Permissions { Action = "deny" HTTP { ` + http + ` } }`) }
	for _, c := range []struct{ text, want string }{
		{`Name = "web"`, "kind/Kind"},
		{head("service-default"), `did you mean "service-defaults"`},
		{`Kind = "service-defaults"`, "Name must be set"},
		{`Kind = "service-defaults" Name = "*"`, "not the wildcard"},
		{`{"Kind": "service-defaults", "Name": "a\u0000b"}`, "NUL"},
		{head("service-defaults") + `Protocl = "http"`, `line 3: Protocl: unknown key (did you mean "Protocol"?)`}, //nolint:misspell // the slip under test
		{head("service-defaults") + `Protocol = "htp"`, `Protocol "htp" is unknown`},
		{head("service-defaults") + `Namespace = "prod"`, `Namespace "prod" does not exist`},
		{head("service-defaults") + `MeshGateway { Mode = "far" }`, "MeshGateway.Mode"},
		{head("service-defaults") + `Destination { Addresses = ["a b"] Port = 1 }`, "Destination.Addresses[0]"},
		{head("service-defaults") + `UpstreamConfig { Overrides { Name = "a" Limits { MaxConnections = -1 } } }`, "UpstreamConfig.Overrides[0].Limits.MaxConnections"},
		{head("proxy-defaults"), `only "global"`},
		{`Kind = "proxy-defaults" Config { protocol = 2 }`, "Config.Protocol must be a string"},
		{`Kind = "proxy-defaults" AccessLogs { Type = "file" }`, "AccessLogs.Path"},
		{`Kind = "mesh" TLS { Outgoing { TLSMinVersion = "TLSv1_3" TLSMaxVersion = "TLSv1_2" } }`, "TLS.Outgoing.TLSMinVersion is above"},

		{head("service-intentions"), "at least one source"},
		{source(``), "Sources[0].Action must be set"},
		{source(`Action = "allow" Namespace = "prod"`), `Sources[0].Namespace "prod"`},
		{source(`Action = "allow" LegacyID = "x"`), "Sources[0].LegacyID must be a UUID"},
		{source(`Action = "allow" } Sources { Name = "a" Action = "deny"`), `Sources[1].Name "a" is defined more than once`},
		{source(`Action = "allow" } Sources { Name = "a*" Action = "deny"`), "partial values"},
		{source(`Action = "allow" Permissions { Action = "deny" HTTP { PathExact = "/" } }`), "Action must be omitted"},
		{strings.Replace(permission(`PathExact = "/"`), "web", "*", 1), "wildcarded destinations"},
		{permission(``), "Sources[0].Permissions[0].HTTP.PathExact, PathPrefix"},
		{permission(`PathPrefix = "admin"`), "PathPrefix must start with '/'"},
		{permission(`PathPrefix = "/a//b"`), `would never match, since paths are normalized first: write "/a/b"`},
		{permission(`PathRegex = "("`), "PathRegex is not an RE2"},
		{permission(`Methods = ["FETCH"]`), `Methods[0] "FETCH"`},
		{permission(`Header { Name = "x" Exact = "a" Prefix = "b" }`), "Header[0].Present, Exact"},

		{head("service-router") + `Routes { Destination { PrefixRewrite = "/" } }`, "Routes[0].Destination.PrefixRewrite needs"},
		{head("service-router") + `Routes { Destination { RetryOn = ["6xx"] } }`, "Routes[0].Destination.RetryOn[0]"},
		{head("service-router") + `Routes { Destination { RequestHeaders { Set { a = "b\r\nEvil: 1" } } } }`, "RequestHeaders.Set"},
		{head("service-splitter") + `Splits { Weight = 50 }`, "must be 100, not 50"},
		{head("service-splitter") + `Splits = [{Weight = 150}, {Weight = -50 Service = "b"}]`, "Splits[0].Weight"},
		{head("service-splitter") + `Splits = [{Weight = 50}, {Weight = 50 Service = "web"}]`, "Splits[1].Service and ServiceSubset"},
		{head("service-resolver") + `DefaultSubset = "v1"`, `DefaultSubset "v1" is not a valid subset`},
		{head("service-resolver") + `Subsets { V_1 {} }`, `Subsets["V_1"].Name`},
		{head("service-resolver") + `Subsets { v1 { Filter = "a ==" } }`, `Subsets["v1"].Filter`},
		{head("service-resolver") + `Redirect {}`, "Redirect.Service, Datacenter"},
		{head("service-resolver") + `Failover { v9 { Service = "a" } }`, `Failover["v9"].Name is not a valid subset`},
		{head("service-resolver") + `Failover { "*" { Targets { Peer = "p" Datacenter = "d" } } }`, "Targets[0].Peer excludes"},
		{head("service-resolver") + `ConnectTimeout = "-1s"`, "ConnectTimeout must not be negative"},
		{head("service-resolver") + `LoadBalancer { HashPolicies { SourceIP = true } }`, "LoadBalancer.HashPolicies needs"},

		{head("ingress-gateway") + `Listeners { Port = 1 Services { Name = "*" } }`, "Listeners[0].Services[0].Name may be the wildcard only"},
		{head("ingress-gateway") + `Listeners { Port = 1 Services { Name = "a" } } Listeners { Port = 1 }`, "Listeners[1].Port 1 is declared on two"},
		{head("ingress-gateway") + `Listeners { Port = 1 Protocol = "http" Services { Name = "a" Hosts = ["a.*.test"] } }`, "Hosts"},
		{head("terminating-gateway") + `Services { Name = "a" CertFile = "c" }`, "Services[0].CAFile, CertFile and KeyFile"},
		{head("api-gateway") + `Listeners { Port = 70000 }`, "Listeners[0].Port 70000"},
		{head("http-route") + `Parents { Kind = "mesh" Name = "a" }`, "Parents[0].Kind"},
		{head("tcp-route") + `Services = [{Name = "a"}, {Name = "b"}]`, "only one service"},
		{head("inline-certificate") + `Certificate = "x" PrivateKey = "y"`, "must be a pair in PEM"},
		{head("jwt-provider") + `JSONWebKeySet { Remote { URI = "keys.json" } }`, "JSONWebKeySet.Remote.URI"},
		{head("exported-services"), `Name must be "default"`},
		{head("sameness-group") + `Members {}`, "Members[0].Peer or Partition"},
		{head("control-plane-request-limit") + `DNS { WriteRate = -1 }`, "DNS.WriteRate"},
	} {
		_, err := decodeText(c.text)
		if model.KindOf(err) != model.KindInvalid || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s\ngave %v\nwant %s", c.text, err, c.want)
		}
	}
}

func TestSubsetsAndTheirFiltersAreChecked(t *testing.T) {
	for _, c := range []struct {
		subsets      int
		filter, want string
	}{
		{maxSubsets, "Service.Meta.version == 1 and canary not in Service.Tags", "<nil>"},
		{maxSubsets + 1, "", "over the fixed limit"},
		{maxSubsets, "((((((Checks.Status == passing))))))", "<nil>"},
		{1, "Service.Mtea.version == 1", ".Filter"},
	} {
		e := &api.ServiceResolverConfigEntry{Kind: api.ServiceResolver, Name: "web", Subsets: map[string]api.ServiceResolverSubset{}}
		for i := range c.subsets {
			e.Subsets[fmt.Sprint("v", i)] = api.ServiceResolverSubset{Filter: c.filter}
		}
		if got := fmt.Sprint(Prepare(e)); !strings.Contains(got, c.want) {
			t.Errorf("%d subsets with %q: got %s, want %s", c.subsets, c.filter, got, c.want)
		}
	}
}

// A server that could not load an accepted entry from its log would have to stop.
func FuzzAnAcceptedEntryCanBeStored(f *testing.F) {
	for _, c := range valid {
		f.Add(c.text)
	}
	f.Add(`{"Kind": "proxy-defaults", "Config": {"big": 1e999}}`)
	f.Add(`{"Kind": "service-defaults", "Name": "a", "EnvoyExtensions": [{"Name": "x", "Arguments": {"big": [1e999]}}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		if e, err := decodeText(text); err == nil {
			storedAgain(t, e)
		}
	})
}
