package forward

import (
	"net/netip"
	"testing"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/tunnel"
)

func TestWhatATunnelMayReach(t *testing.T) {
	native := model.Connect{Native: true}
	registered := []*model.Service{
		{ID: "web", Port: 80, Ports: model.ServicePorts{{Name: "admin", Port: 81}}},
		{ID: "vm", Address: "192.168.64.2", Port: 3000, Connect: native},
		{ID: "lan", Address: "10.0.0.9", Port: 443, Connect: native},
		{ID: "local", Address: "127.0.0.1", Port: 6443, Connect: native},
		{ID: "api", Port: 8500, Connect: native},
		{ID: "mapped", Address: "::ffff:127.0.0.1", Port: 8500},
		{ID: "bridge", Address: "192.168.64.1", Port: 8500, Connect: native},
		{ID: "aliased", Address: "127.0.0.9", Port: 8500},
		{ID: "sidecar", Kind: api.ServiceKindConnectProxy, Port: 21000, Proxy: model.Proxy{DestinationServiceName: "web"}},
	}
	for _, s := range registered {
		s.Service = s.ID
	}
	const node, service, relay = "node:write", "service:write", "relay"
	for _, c := range []struct {
		allow, right, instance string
		port                   uint16
		want                   string // a fault, or the first address to dial
	}{
		{"", node, "", 22, "port not allowed"},
		{"192.168.64.0/24", node, "vm", 3000, "port not allowed"},
		{"22", node, "", 22, "10.0.0.5:22"},
		{"22", node, "", 80, "port not allowed"},
		{"22", service, "", 22, "permission denied"},
		{"22", service, "web", 22, "10.0.0.5:22"},
		{"22", node, "gone", 22, "no such target"},
		{"22", node, "vm", 22, "address not allowed"},
		{"22,192.168.64.0/24", service, "vm", 22, "192.168.64.2:22"},
		{"22,192.168.64.0/24", node, "lan", 22, "address not allowed"},
		{"22", node, "aliased", 22, "address not allowed"},
		{"services", node, "web", 81, "10.0.0.5:81"},
		{"services", node, "", 6443, "127.0.0.1:6443"},
		{"services", node, "web", 6443, "port not allowed"},
		{"services", service, "web", 80, "permission denied"},
		{"services,192.168.64.0/24", node, "", 3000, "port not allowed"},
		{"8500", node, "", 8500, "port not allowed"},
		{"services,0.0.0.0/0", node, "mapped", 8500, "port not allowed"},
		{"services,0.0.0.0/0", node, "bridge", 8500, "port not allowed"},
		{"services,0.0.0.0/0", node, "aliased", 8500, "port not allowed"},
		{"8500,192.168.64.0/24", node, "vm", 8500, "192.168.64.2:8500"},
		{"", relay, "sidecar", 0, "10.0.0.5:21000"},
		{"services,80", relay, "web", 0, "port not allowed"},
		{"", relay, "api", 0, "port not allowed"},
		{"192.168.64.0/24", relay, "bridge", 0, "port not allowed"},
		{"services", relay, "local", 0, "address not allowed"},
		{"", relay, "vm", 0, "address not allowed"},
		{"192.168.64.0/24", relay, "vm", 0, "192.168.64.2:3000"},
	} {
		p := policy{advertised: netip.MustParseAddr("10.0.0.5"), agentPorts: []uint16{8500}}
		p.interfaces = []netip.Addr{p.advertised, netip.MustParseAddr("192.168.64.1")}
		var err error
		if p.rules, err = model.ParseForwardRules([]string{c.allow}); err != nil {
			t.Fatal(err)
		}
		call := &Call{
			Request: tunnel.Request{Port: c.port},
			Order:   &Order{Instance: c.instance, Service: c.instance, WritesNode: c.right == node, WritesService: c.right != node},
		}
		if c.right == relay {
			call.Request.Source = "caller"
		}
		var got string
		var addresses []netip.AddrPort
		d, err := destinationOf(p, call, registered)
		if err == nil {
			addresses, err = d.addresses(t.Context(), p)
		}
		if err != nil {
			got = string(refusalOf(err).Fault)
		} else {
			got = addresses[0].String()
		}
		if got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestAQuotaRefusesPastItsLimitUntilATunnelCloses(t *testing.T) {
	var q quota
	admit := func(key string) (*Tunnel, error) {
		return q.admit(key, 1, "here", func() (*Tunnel, error) { return new(Tunnel), nil })
	}
	if _, err := q.admit("a", 1, "here", func() (*Tunnel, error) { return nil, errNoAnswer }); err == nil || len(q.open) > 0 {
		t.Fatalf("a failed opening gave %v, and left %v", err, q.open)
	}
	first, _ := admit("a")
	if _, err := admit("a"); tunnel.FaultOf(err) != tunnel.Crowded {
		t.Errorf("past the limit: %v", err)
	}
	if _, err := admit("b"); err != nil {
		t.Errorf("under another key: %v", err)
	}
	first.Close()
	first.Close()
	if _, err := admit("a"); err != nil || q.open["a"] != 1 {
		t.Errorf("after a close: %v, with %v", err, q.open)
	}
}
