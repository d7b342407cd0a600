package model

import (
	"cmp"
	"reflect"
)

// Status is the state of a health check.
type Status string

// The states of a check, from best to worst.
const (
	Passing  Status = "passing"
	Warning  Status = "warning"
	Critical Status = "critical"
)

// Valid reports whether s is one of the three states.
func (s Status) Valid() bool { return s == Passing || s == Warning || s == Critical }

// NodeAliveCheck is the ID of the check that says whether a node's agent is alive.
const NodeAliveCheck = "serfHealth"

// Check is a health check's last result, as the catalog holds it. With no
// ServiceID it belongs to the node, and counts for all its services.
type Check struct {
	Node        string        `cbor:"1,keyasint"`
	CheckID     string        `cbor:"2,keyasint"`
	Name        string        `cbor:"3,keyasint,omitempty"`
	Status      Status        `cbor:"4,keyasint"`
	Notes       string        `cbor:"5,keyasint,omitempty"`
	Output      string        `cbor:"6,keyasint,omitempty"`
	ServiceID   string        `cbor:"7,keyasint,omitempty"`
	ServiceName string        `cbor:"8,keyasint,omitempty"` // state copies it from the service
	ServiceTags []string      `cbor:"9,keyasint"`           // and these too
	Type        string        `cbor:"10,keyasint,omitempty"`
	Interval    string        `cbor:"11,keyasint,omitempty"`
	Timeout     string        `cbor:"12,keyasint,omitempty"`
	ExposedPort int           `cbor:"13,keyasint,omitempty"`
	Definition  OptionalProbe `cbor:"14,keyasint,omitzero" bexpr:"-"`
	Indexes
}

// OptionalProbe is a Probe that takes no room when it is empty, as nearly all are. It is encoded as a Probe.
type OptionalProbe struct{ *Probe }

// Get returns the probe, or an empty one.
func (o OptionalProbe) Get() Probe { return *cmp.Or(o.Probe, &Probe{}) }

// Probe describes a check for an outside program to run. The catalog only stores it.
type Probe struct {
	HTTP                           string              `json:",omitempty"`
	Header                         map[string][]string `json:",omitempty"`
	Method                         string              `json:",omitempty"`
	Body                           string              `json:",omitempty"`
	TLSServerName                  string              `json:",omitempty"`
	TLSSkipVerify                  bool                `json:",omitempty"`
	DisableRedirects               bool                `json:",omitempty"`
	TCP                            string              `json:",omitempty"`
	TCPUseTLS                      bool                `json:",omitempty"`
	UDP                            string              `json:",omitempty"`
	GRPC                           string              `json:",omitempty"`
	GRPCUseTLS                     bool                `json:",omitempty"`
	H2PING                         string              `json:",omitempty"`
	H2PingUseTLS                   bool                `json:",omitempty"`
	OSService                      string              `json:",omitempty"`
	ScriptArgs                     []string            `json:",omitempty"`
	DockerContainerID              string              `json:",omitempty"`
	Shell                          string              `json:",omitempty"`
	AliasNode                      string              `json:",omitempty"`
	AliasService                   string              `json:",omitempty"`
	SessionName                    string              `json:",omitempty"`
	OutputMaxSize                  int                 `json:",omitempty"`
	TTL                            Duration            `json:",omitempty"`
	Interval                       Duration            `json:",omitempty"`
	Timeout                        Duration            `json:",omitempty"`
	DeregisterCriticalServiceAfter Duration            `json:",omitempty"`
}

// kind names the type of check that p describes, or "".
func (p *Probe) kind() string {
	switch {
	case p.HTTP != "":
		return "http"
	case p.TCP != "":
		return "tcp"
	case p.UDP != "":
		return "udp"
	case p.GRPC != "":
		return "grpc"
	case p.H2PING != "":
		return "h2ping"
	case p.OSService != "":
		return "os_service"
	case p.DockerContainerID != "":
		return "docker"
	case len(p.ScriptArgs) > 0:
		return "script"
	case p.AliasNode != "" || p.AliasService != "":
		return "alias"
	case p.TTL != 0:
		return "ttl"
	}
	return ""
}

// Normalize fills in defaults and gives empty values one spelling.
func (c *Check) Normalize() {
	c.CheckID = cmp.Or(c.CheckID, c.Name)
	c.Status = cmp.Or(c.Status, Critical)
	probe := c.Definition.Get()
	c.Type = cmp.Or(c.Type, probe.kind())
	if c.ServiceTags == nil {
		c.ServiceTags = []string{}
	}
	if len(probe.Header) == 0 {
		probe.Header = nil
	}
	if len(probe.ScriptArgs) == 0 {
		probe.ScriptArgs = nil
	}
	if c.Definition.Probe = nil; !reflect.ValueOf(&probe).Elem().IsZero() {
		c.Definition.Probe = new(probe)
	}
}

// Validate checks a normalized check.
func (c *Check) Validate() error {
	if c.CheckID == "" {
		return Invalid("Missing check ID: set CheckID or Name")
	}
	if !c.Status.Valid() {
		return Invalid("Status %q of check %q is unknown: use passing, warning or critical", c.Status, c.CheckID)
	}
	return ValidateName("CheckID", c.CheckID)
}

// SameAs reports whether two normalized checks differ in nothing but their indexes.
func (c *Check) SameAs(other *Check) bool {
	if c.Status != other.Status || c.Output != other.Output { // what most often changes, without the copies
		return false
	}
	a, b := *c, *other
	a.Indexes, b.Indexes = Indexes{}, Indexes{}
	return reflect.DeepEqual(&a, &b)
}

// WorstStatus returns the worst status among checks, or Passing if there are none.
func WorstStatus(checks []*Check) Status {
	worst := Passing
	for _, c := range checks {
		switch c.Status {
		case Critical:
			return Critical
		case Warning:
			worst = Warning
		case Passing:
		}
	}
	return worst
}
