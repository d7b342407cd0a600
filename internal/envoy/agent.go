// Package envoy starts an Envoy as a sidecar: it works out how Envoy reaches the
// agent's xDS server, checks that this can work, writes the bootstrap and runs it.
package envoy

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/apiclient"
)

// Ports is an agent's own report of where it listens. A port that is off is not above zero.
type Ports struct {
	HTTPPort, HTTPSPort     int
	GRPCPort, GRPCTLSPort   int
	GRPCAddrs, GRPCTLSAddrs []string // as tcp://HOST:PORT or unix://PATH

	TLS struct {
		GRPC struct{ VerifyIncoming bool }
	}
}

// AskPorts returns the agent's report, which takes agent:read.
func AskPorts(ctx context.Context, client *api.Client) (*Ports, error) {
	var self struct{ DebugConfig *Ports }
	_, err := client.Raw().Query("/v1/agent/self", &self, new(api.QueryOptions).WithContext(ctx))
	return self.DebugConfig, err
}

// CheckToken fails if the agent says that client's token may not act as service,
// for which it would end each of Envoy's streams. Any other trouble may pass.
func CheckToken(ctx context.Context, client *api.Client, service string) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if _, _, err := client.Agent().ConnectCALeaf(service, new(api.QueryOptions).WithContext(ctx)); apiclient.Status(err) == http.StatusForbidden {
		return fmt.Errorf("the agent will give Envoy no configuration: %w", err)
	}
	return nil
}

// speaks reports whether the agent names an address as its plain-text one, or as its TLS one.
func (p *Ports) speaks(at Transport) (plain, secure bool) {
	if at.Socket != "" {
		return slices.Contains(p.GRPCAddrs, "unix://"+at.Socket), slices.Contains(p.GRPCTLSAddrs, "unix://"+at.Socket)
	}
	plain, secure = at.Port == p.GRPCPort, at.Port == p.GRPCTLSPort
	if plain && secure { // one number, on two addresses
		url := "tcp://" + net.JoinHostPort(at.Host, strconv.Itoa(at.Port))
		return slices.Contains(p.GRPCAddrs, url), slices.Contains(p.GRPCTLSAddrs, url)
	}
	return plain, secure
}

// listensOn reports whether a call to host can arrive at one of the agent's gRPC ports.
func (p *Ports) listensOn(host string, port int, secure bool) bool {
	addresses := p.GRPCAddrs
	if secure {
		addresses = p.GRPCTLSAddrs
	}
	return slices.ContainsFunc([]string{host, "0.0.0.0", "::"}, func(bound string) bool {
		return slices.Contains(addresses, "tcp://"+net.JoinHostPort(bound, strconv.Itoa(port)))
	})
}
