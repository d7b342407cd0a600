package harness

import (
	"cmp"
	"fmt"
	"net/http"

	"github.com/hashicorp/consul/api"
)

// A Workload is a service instance to put in the mesh.
type Workload struct {
	Name      string
	ID        string   // default: Name
	Host      string   // where the mesh reaches its sidecar; default: 127.0.0.1
	Port      int      // default: a new Echo server that greets with the ID
	Upstreams []string // services that it calls
	Weight    int
	Token     string   // for the registration and the proxy; default: the agent's
	Args      []string // more flags for the proxy
	Binary    string   // runs the proxy in place of legate
	// Amend, if set, changes the registration before it is made.
	Amend func(*api.AgentServiceRegistration)
}

// A Sidecar is the `connect proxy` of a registered Workload.
type Sidecar struct {
	*Process
	// Registration is the workload's, which a test may change and register again.
	Registration *api.AgentServiceRegistration
	// Address is where the mesh reaches the sidecar.
	Address string
	// Upstream is the local address of each service that the workload calls.
	Upstream map[string]string
}

// Sidecar registers a workload, starts its sidecar, and waits until the agent lists that as passing.
func (a *Agent) Sidecar(w Workload) *Sidecar {
	a.t.Helper()
	w.ID, w.Token = cmp.Or(w.ID, w.Name), cmp.Or(w.Token, a.Token)
	if w.Port == 0 {
		w.Port = Echo(a.t, w.ID)
	}
	s := &Sidecar{Upstream: map[string]string{}}
	sidecar := &api.AgentServiceRegistration{Port: Port(a.t), Proxy: &api.AgentServiceConnectProxyConfig{}}
	for _, name := range w.Upstreams {
		port := Port(a.t)
		sidecar.Proxy.Upstreams = append(sidecar.Proxy.Upstreams, api.Upstream{DestinationName: name, LocalBindPort: port})
		s.Upstream[name] = Loopback(port)
	}
	w.Host = cmp.Or(w.Host, "127.0.0.1")
	s.Address = Address{Host: w.Host}.At(sidecar.Port)
	s.Registration = &api.AgentServiceRegistration{
		ID: w.ID, Name: w.Name, Address: w.Host, Port: w.Port, Connect: &api.AgentServiceConnect{SidecarService: sidecar},
	}
	if w.Weight > 0 {
		s.Registration.Weights = &api.AgentWeights{Passing: w.Weight, Warning: 1}
	}
	if w.Amend != nil {
		w.Amend(s.Registration)
	}
	Check(a.t, a.APIAs(w.Token).Agent().ServiceRegister(s.Registration))

	command := a.Command(append([]string{"connect", "proxy", "-sidecar-for", w.ID}, w.Args...)...)
	command.Path, command.Env = w.Binary, append(command.Env, "CONSUL_HTTP_TOKEN="+w.Token)
	s.Process = Start(a.t, command)
	s.await(w.ID+"'s sidecar to pass its checks", func() error {
		return a.Get("/v1/health/connect/"+w.Name+"?passing", "X-Consul-Token: "+w.Token).Is(http.StatusOK, fmt.Sprintf("%q", w.ID+"-sidecar-proxy"))
	})
	return s
}

// SetIntention allows or denies calls from source to destination.
func (a *Agent) SetIntention(source, destination string, action api.IntentionAction) {
	a.t.Helper()
	_, err := a.API().Connect().IntentionUpsert(&api.Intention{SourceName: source, DestinationName: destination, Action: action}, nil)
	Check(a.t, err)
}
