package resource

import (
	"errors"
	"fmt"
	"time"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	"github.com/hashicorp/consul/api"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// proxySettings is what xDS reads of Proxy.Config.
type proxySettings struct {
	Protocol    string
	BindAddress string
	BindPort    uint32

	LocalConnectTimeoutMs     uint32
	LocalRequestTimeoutMs     uint32
	LocalIdleTimeoutMs        *uint32 // zero turns the timeout off
	HandshakeTimeoutMs        uint32
	MaxInboundConnections     uint32
	MaxRequestHeadersKB       uint32
	BalanceInboundConnections string

	EnvoyPublicListenerJSON  string
	EnvoyLocalClusterJSON    string
	EnvoyListenerTracingJSON string
}

// upstreamSettings is what xDS reads of an upstream's Config.
type upstreamSettings struct {
	// These two are already in the chain.
	Protocol         string
	ConnectTimeoutMs uint32

	Limits struct {
		MaxConnections, MaxPendingRequests, MaxConcurrentRequests uint32
	}
	PassiveHealthCheck         api.PassiveHealthCheck
	BalanceOutboundConnections string

	EnvoyListenerJSON string
	EnvoyClusterJSON  string
}

var errNoTransparency = errors.New("Legate has no transparent proxy: only upstreams with a local port or socket work")

// checkExtensions refuses to go on without an extension that is required, which may be a guard.
func checkExtensions(extensions []api.EnvoyExtension) error {
	for _, extension := range extensions {
		if extension.Required {
			return fmt.Errorf("the Envoy extension %q is Required, and Legate applies no extensions", extension.Name)
		}
	}
	return nil
}

func isHTTP2(protocol string) bool { return protocol == "http2" || protocol == "grpc" }

// optionalCount leaves zero to Envoy's default.
func optionalCount(n uint32) *wrapperspb.UInt32Value {
	if n == 0 {
		return nil
	}
	return wrapperspb.UInt32(n)
}

// optionalDuration leaves zero to Envoy's default.
func optionalDuration(d time.Duration) *durationpb.Duration {
	if d <= 0 {
		return nil
	}
	return durationpb.New(d)
}

func givenCount(n *uint32) *wrapperspb.UInt32Value {
	if n == nil {
		return nil
	}
	return wrapperspb.UInt32(*n)
}

func milliseconds(n uint32) time.Duration { return time.Duration(n) * time.Millisecond }

func givenMilliseconds(n *uint32) *durationpb.Duration {
	if n == nil {
		return nil
	}
	return durationpb.New(milliseconds(*n))
}

func connectionBalance(choice string) *listenerv3.Listener_ConnectionBalanceConfig {
	if choice != "exact_balance" {
		return nil
	}
	return &listenerv3.Listener_ConnectionBalanceConfig{BalanceType: &listenerv3.Listener_ConnectionBalanceConfig_ExactBalance_{
		ExactBalance: &listenerv3.Listener_ConnectionBalanceConfig_ExactBalance{},
	}}
}
