package model

import (
	"cmp"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/consul/api"
)

// SidecarSuffix ends the ID, and by default the name, of a service's sidecar.
const SidecarSuffix = "-sidecar-proxy"

const (
	loopback             = "127.0.0.1"
	sidecarCheckInterval = Duration(10 * time.Second)
)

// ServiceDefinition is a service as a user writes it, in a config file or a
// request to an agent. No method changes it.
type ServiceDefinition struct {
	Kind              ServiceKind               `json:",omitempty"`
	ID                string                    `json:",omitempty"`
	Name              string                    `json:",omitempty"`
	Tags              []string                  `json:",omitempty"`
	Address           string                    `json:",omitempty"`
	TaggedAddresses   map[string]ServiceAddress `json:",omitempty"`
	Meta              map[string]string         `json:",omitempty"`
	Port              int                       `json:",omitempty"`
	Ports             ServicePorts              `json:",omitempty"`
	SocketPath        string                    `json:",omitempty"`
	Weights           *WeightsDefinition        `json:",omitempty"`
	EnableTagOverride bool                      `json:",omitempty"`
	Locality          *Locality                 `json:",omitempty"`
	Check             *CheckDefinition          `json:",omitempty"`
	Checks            []CheckDefinition         `json:",omitempty"`
	Proxy             *Proxy                    `json:",omitempty"`
	Connect           *ConnectDefinition        `json:",omitempty"`
	AI                *api.AgentServiceAI       `json:",omitempty"`
	Token             string                    `json:"-" key:"token"`
	Namespace         string                    `json:",omitempty"`
	Partition         string                    `json:",omitempty"`
}

// WeightsDefinition is a service's weights as written. Each is 1 if unset.
type WeightsDefinition struct {
	Passing *int `json:",omitempty"`
	Warning *int `json:",omitempty"`
}

// ConnectDefinition says how a service joins the mesh: by itself, or through
// a sidecar that is registered and removed with it.
type ConnectDefinition struct {
	Native         bool               `json:",omitempty"`
	SidecarService *ServiceDefinition `json:",omitempty"`
}

// ServiceID returns the service's ID, which defaults to its name.
func (d *ServiceDefinition) ServiceID() string { return cmp.Or(d.ID, d.Name) }

// Service returns the catalog's entry for d, normalized.
func (d *ServiceDefinition) Service() *Service {
	s := &Service{
		Kind: d.Kind, ID: d.ID, Service: d.Name, Tags: d.Tags, Meta: d.Meta,
		Address: d.Address, TaggedAddresses: d.taggedAddresses(), Port: d.Port, Ports: d.Ports, SocketPath: d.SocketPath,
		Weights: d.weights(), EnableTagOverride: d.EnableTagOverride, Locality: d.Locality, AI: d.AI,
	}
	if d.Proxy != nil {
		s.Proxy = *d.Proxy
	}
	s.Connect.Native = d.Connect != nil && d.Connect.Native
	s.Normalize()
	for i, u := range s.Proxy.Upstreams { // an agent fills this in, and the catalog does not
		s.Proxy.Upstreams[i].DestinationType = cmp.Or(u.DestinationType, api.UpstreamDestTypeService)
	}
	return s
}

func (d *ServiceDefinition) weights() Weights {
	w := Weights{Passing: 1, Warning: 1}
	if d.Weights != nil && d.Weights.Passing != nil {
		w.Passing = *d.Weights.Passing
	}
	if d.Weights != nil && d.Weights.Warning != nil {
		w.Warning = *d.Weights.Warning
	}
	return w
}

// taggedAddresses adds the service's own IP address under its family's tags.
func (d *ServiceDefinition) taggedAddresses() map[string]ServiceAddress {
	ip, err := netip.ParseAddr(d.Address)
	if err != nil {
		return d.TaggedAddresses
	}
	own := ServiceAddress{Address: d.Address, Port: (&Service{Port: d.Port, Ports: d.Ports}).DefaultPort()}
	tagged := map[string]ServiceAddress{"lan_ipv4": own, "wan_ipv4": own}
	if !ip.Unmap().Is4() {
		tagged = map[string]ServiceAddress{"lan_ipv6": own, "wan_ipv6": own}
	}
	maps.Copy(tagged, d.TaggedAddresses)
	return tagged
}

// AllChecks returns the service's checks, bound to it and with their IDs and names.
func (d *ServiceDefinition) AllChecks() []CheckDefinition {
	checks := slices.Clone(d.Checks)
	if d.Check != nil {
		checks = slices.Insert(checks, 0, *d.Check)
	}
	checks = slices.DeleteFunc(checks, func(c CheckDefinition) bool { return c.empty() })
	for i := range checks {
		c := &checks[i]
		if c.ID == "" {
			c.ID = "service:" + d.ServiceID()
			if len(checks) > 1 {
				c.ID += ":" + strconv.Itoa(i+1)
			}
		}
		c.Name = cmp.Or(c.Name, "Service '"+d.Name+"' check")
		c.ServiceID = d.ServiceID()
	}
	return checks
}

// HasSidecar reports whether d holds a sidecar's definition.
func (d *ServiceDefinition) HasSidecar() bool {
	return d.Connect != nil && d.Connect.SidecarService != nil
}

// SidecarNeedsPort reports whether the agent must choose a port for d's sidecar.
func (d *ServiceDefinition) SidecarNeedsPort() bool {
	if !d.HasSidecar() {
		return false
	}
	s := d.Connect.SidecarService
	return s.Port == 0 && len(s.Ports) == 0 && s.SocketPath == ""
}

// Sidecar returns the full definition of d's sidecar, or nil if it has none.
// What the sidecar leaves unset comes from d, and port if it needs one.
func (d *ServiceDefinition) Sidecar(port int) *ServiceDefinition {
	if !d.HasSidecar() {
		return nil
	}
	s := *d.Connect.SidecarService
	s.ID = d.ServiceID() + SidecarSuffix
	s.Name = cmp.Or(s.Name, d.Name+SidecarSuffix)
	s.Kind = cmp.Or(s.Kind, api.ServiceKindConnectProxy)
	s.Address, s.Locality, s.Token = cmp.Or(s.Address, d.Address), cmp.Or(s.Locality, d.Locality), cmp.Or(s.Token, d.Token)
	s.Weights = cmp.Or(s.Weights, d.Weights) // the mesh balances over sidecars
	if len(s.Tags) == 0 {
		s.Tags = d.Tags
	}
	if len(s.Meta) == 0 {
		s.Meta = d.Meta
	}
	if d.SidecarNeedsPort() {
		s.Port = port
	}
	s.Proxy = d.sidecarProxy(s.Proxy)
	if len(s.AllChecks()) == 0 {
		s.Checks = d.sidecarChecks(&s)
	}
	return &s
}

func (d *ServiceDefinition) sidecarProxy(written *Proxy) *Proxy {
	var p Proxy
	if written != nil {
		p = *written
	}
	p.DestinationServiceName = cmp.Or(p.DestinationServiceName, d.Name)
	p.DestinationServiceID = cmp.Or(p.DestinationServiceID, d.ServiceID())
	if p.LocalServiceAddress == "" && p.LocalServicePort == 0 {
		p.LocalServiceSocketPath = cmp.Or(p.LocalServiceSocketPath, d.SocketPath)
	}
	if p.LocalServiceSocketPath == "" {
		p.LocalServiceAddress = cmp.Or(p.LocalServiceAddress, loopback)
		p.LocalServicePort = cmp.Or(p.LocalServicePort, (&Service{Port: d.Port, Ports: d.Ports}).DefaultPort())
	}
	return &p
}

// sidecarChecks says that a sidecar is healthy when it listens and its service is healthy.
func (d *ServiceDefinition) sidecarChecks(sidecar *ServiceDefinition) []CheckDefinition {
	alias := CheckDefinition{Name: "Connect Sidecar Aliasing " + d.ServiceID(), AliasService: d.ServiceID()}
	port := (&Service{Port: sidecar.Port, Ports: sidecar.Ports}).DefaultPort()
	if port == 0 {
		return []CheckDefinition{alias}
	}
	// A proxy listens on its bind_address, or else its own address, or else everywhere.
	bound, _ := sidecar.Proxy.Config["bind_address"].(string)
	host := cmp.Or(bound, sidecar.Address)
	if host == "" || isAnyAddress(host) {
		host = cmp.Or(sidecar.Proxy.LocalServiceAddress, loopback)
	}
	address := net.JoinHostPort(host, strconv.Itoa(port))
	return []CheckDefinition{{Name: "Connect Sidecar Listening", TCP: address, Interval: sidecarCheckInterval, Eager: true}, alias}
}

// RunsProgram reports whether any check of d or of its sidecar executes a command.
func (d *ServiceDefinition) RunsProgram() bool {
	runs := slices.ContainsFunc(d.AllChecks(), func(c CheckDefinition) bool { return c.RunsProgram() })
	return runs || d.HasSidecar() && d.Connect.SidecarService.RunsProgram()
}

// Validate checks d with its checks and its sidecar. Each error names the field.
func (d *ServiceDefinition) Validate() error {
	checkIDs := map[string]bool{}
	if err := d.validateOwn(checkIDs); err != nil || !d.HasSidecar() {
		return err
	}
	switch written := d.Connect.SidecarService; {
	case d.Kind != api.ServiceKindTypical:
		return Invalid("Connect.SidecarService cannot be set for Kind %q", d.Kind)
	case written.ID != "":
		return Invalid("Connect.SidecarService.ID cannot be set: a SidecarService is always %q", d.ServiceID()+SidecarSuffix)
	case written.HasSidecar():
		return Invalid("Connect.SidecarService cannot have a nested SidecarService")
	}
	// The agent chooses the real port later; any valid one serves here.
	if err := d.Sidecar(maxPort).validateOwn(checkIDs); err != nil {
		return Invalid("Connect.SidecarService: %w", err)
	}
	return nil
}

func (d *ServiceDefinition) validateOwn(checkIDs map[string]bool) error {
	if d.ServiceID() == ServerService {
		return Invalid("ID %q is reserved for the servers' own entry: choose another", ServerService)
	}
	if w := d.weights(); w.Passing < 1 {
		return Invalid("Invalid Weights: Passing must be greater than 0")
	}
	if err := cmp.Or(d.Service().Validate(), ValidateMeta("Meta", d.Meta, false), validateTenancy(d.Namespace, d.Partition)); err != nil {
		return err
	}
	for _, c := range d.AllChecks() {
		if err := c.Validate(); err != nil {
			return err
		}
		if checkIDs[c.ID] {
			return Invalid("CheckID %q is used twice: give each check its own", c.ID)
		}
		checkIDs[c.ID] = true
	}
	return nil
}
