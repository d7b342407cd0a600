package envoy

import (
	"strings"
	"testing"
)

func TestChoose(t *testing.T) {
	var silent *Ports
	plain, secure := &Ports{GRPCPort: 1, GRPCTLSPort: -1}, &Ports{GRPCPort: -1, GRPCTLSPort: 2}
	both := &Ports{HTTPPort: 3, GRPCPort: 1, GRPCTLSPort: 2, GRPCAddrs: []string{"unix:///plain"}}
	for _, row := range []struct {
		address    string
		apiUsesTLS bool
		agent      *Ports
		want       string // the transport, or "!" and a part of the error
	}{
		{"https://h:9", false, silent, "TLS to h:9"},
		{" HTTP://h:9/ ", true, silent, "plain text to h:9"},
		{"https://h:9", false, plain, "TLS to h:9"},
		{"https://h:1", true, both, "! the agent speaks plain text there"},
		{"http://h:2", false, both, "! the agent speaks TLS there"},

		{"h:1", true, both, "plain text to h:1"},
		{"[::1]:2", false, both, "TLS to [::1]:2"},
		{":2", false, both, "TLS to 127.0.0.1:2"},
		{"", true, plain, "plain text to 127.0.0.1:1"},
		{"", false, both, "TLS to 127.0.0.1:2"},
		{"unix://alloc/grpc.sock", false, both, "TLS to alloc/grpc.sock"},
		{"unix:///s", true, plain, "plain text to /s"},
		{"unix:///plain", true, both, "plain text to /plain"},

		{"", false, silent, "plain text to 127.0.0.1:8502"},
		{"", true, silent, "TLS to 127.0.0.1:8502"},
		{"unix:///s", true, silent, "TLS to /s"},
		{"h:9", true, both, "TLS to h:9"},
		{"h:9", false, both, "plain text to h:9"},
		{"h:9", false, secure, "! speaks only TLS"},
		{"h:9", true, plain, "! speaks only plain text"},

		{"h:3", false, both, "! HTTP API"},
		{"", false, &Ports{GRPCPort: -1, GRPCTLSPort: -1}, "! no gRPC port"},
		{"grpc://h:1", false, both, "! scheme is unknown"},
		{"h", false, both, "! HOST:PORT"},
		{"h:0", false, both, "! from 1 to 65535"},
		{"h:65536", false, both, "! from 1 to 65535"},
		{"unix://", false, both, "! no socket"},
	} {
		got, err := Choose(row.address, row.apiUsesTLS, row.agent)
		complaint, fails := strings.CutPrefix(row.want, "! ")
		if fails && (err == nil || !strings.Contains(err.Error(), complaint)) || !fails && (err != nil || got.String() != row.want) {
			t.Errorf("%q with an API over TLS %v and the ports %+v gives %v, %v; want %s", row.address, row.apiUsesTLS, row.agent, got, err, row.want)
		}
	}
}
