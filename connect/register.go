package connect

import (
	"cmp"
	"context"
	"fmt"
	"net"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/apiclient"
)

// A Registration describes a listener to the catalog. The zero value is enough.
type Registration struct {
	// ID is unique on the agent. Default: the service's name and the port.
	ID string
	// Address is where callers reach the listener. Default: the address it is
	// bound to or, if that is every address, the node's.
	Address string
	Tags    []string
	Meta    map[string]string
}

func (s *Service) register(ctx context.Context, r Registration, bound net.Addr) (*apiclient.Registration, error) {
	tcp, ok := bound.(*net.TCPAddr)
	if !ok {
		return nil, fmt.Errorf("only a TCP listener can be registered, and this one is %s", bound.Network())
	}
	if r.Address == "" && !tcp.IP.IsUnspecified() {
		r.Address = tcp.IP.String()
	}
	return apiclient.Register(ctx, s.client, api.AgentServiceRegistration{
		ID:      cmp.Or(r.ID, fmt.Sprintf("%s-%d", s.name, tcp.Port)),
		Name:    s.name,
		Address: r.Address,
		Port:    tcp.Port,
		Tags:    r.Tags,
		Meta:    r.Meta,
		Connect: &api.AgentServiceConnect{Native: true},
	}, "listener heartbeat", s.log)
}
