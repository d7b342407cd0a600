package proxy

import (
	"net/netip"
	"testing"
)

func TestOnlyThisMachineAndTheAgentReachAChecksPath(t *testing.T) {
	own := netip.MustParseAddr("192.0.2.1")
	forCheck := ExposedPath{ForCheck: true, Agent: netip.MustParseAddr("192.0.2.2")}
	for from, want := range map[string]bool{"127.0.0.1": true, "::1": true, "192.0.2.1": true, "192.0.2.2": true, "192.0.2.3": false} {
		if got := forCheck.admits(netip.MustParseAddr(from), own); got != want {
			t.Errorf("from %s: admitted = %v", from, got)
		}
		if !new(ExposedPath).admits(netip.MustParseAddr(from), own) {
			t.Errorf("from %s: a listed path is closed", from)
		}
	}
}
