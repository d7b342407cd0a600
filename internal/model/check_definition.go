package model

import (
	"cmp"
	"net"
	"net/url"
	"reflect"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// The types of check that an agent runs, as Check.Type shows them.
const (
	CheckHTTP        = "http"
	CheckTCP         = "tcp"
	CheckUDP         = "udp"
	CheckGRPC        = "grpc"
	CheckH2Ping      = "h2ping"
	CheckTTL         = "ttl"
	CheckAlias       = "alias"
	CheckScript      = "script"
	CheckDocker      = "docker"
	CheckMaintenance = "maintenance"
)

// CheckDefinition is a health check as a user writes it, in a config file or a
// request to an agent. Its JSON is also part of the stored format.
type CheckDefinition struct {
	ID        string `json:",omitempty" alias:"CheckID"`
	Name      string `json:",omitempty"`
	Notes     string `json:",omitempty"`
	ServiceID string `json:",omitempty"`
	Status    Status `json:",omitempty"` // the status until the first result; critical if unset
	Token     string `json:"-" key:"token"`
	Namespace string `json:",omitempty"`
	Partition string `json:",omitempty"`

	HTTP              string              `json:",omitempty"`
	Header            map[string][]string `json:",omitempty"`
	Method            string              `json:",omitempty"`
	Body              string              `json:",omitempty"`
	DisableRedirects  bool                `json:",omitempty"`
	TCP               string              `json:",omitempty"`
	TCPUseTLS         bool                `json:",omitempty"`
	UDP               string              `json:",omitempty"`
	GRPC              string              `json:",omitempty"` // host:port, then optionally /service
	GRPCUseTLS        bool                `json:",omitempty"`
	H2PING            string              `json:",omitempty"`
	H2PingUseTLS      *bool               `json:",omitempty"` // true if unset
	TLSServerName     string              `json:",omitempty"`
	TLSSkipVerify     bool                `json:",omitempty"`
	Args              []string            `json:",omitempty" alias:"ScriptArgs"`
	DockerContainerID string              `json:",omitempty"`
	Shell             string              `json:",omitempty"`
	OSService         string              `json:",omitempty"`
	AliasNode         string              `json:",omitempty"`
	AliasService      string              `json:",omitempty"`
	TTL               Duration            `json:",omitempty"`

	Interval                       Duration `json:",omitempty"`
	Timeout                        Duration `json:",omitempty"`
	SuccessBeforePassing           int      `json:",omitempty"`
	FailuresBeforeWarning          int      `json:",omitempty"` // FailuresBeforeCritical if unset
	FailuresBeforeCritical         int      `json:",omitempty"`
	OutputMaxSize                  int      `json:",omitempty"`
	DeregisterCriticalServiceAfter Duration `json:",omitempty"`

	// Eager probes more often than Interval after a failure. Only a
	// sidecar's default check has it, so that a new proxy gets traffic at once.
	Eager bool `json:",omitempty" key:"-"`
}

// CheckID returns the check's ID, which defaults to its name.
func (d *CheckDefinition) CheckID() string { return cmp.Or(d.ID, d.Name) }

// Type returns the type of a valid check.
func (d *CheckDefinition) Type() string {
	if found := d.targets(); len(found) > 0 {
		return found[0].checkType
	}
	return ""
}

// RunsProgram reports whether the check executes a command, which an agent
// allows only if script checks are enabled.
func (d *CheckDefinition) RunsProgram() bool { return len(d.Args) > 0 || d.DockerContainerID != "" }

// empty reports whether d sets nothing, as in the "Check":{} that clients send.
func (d *CheckDefinition) empty() bool {
	bare := *d
	if len(bare.Header) == 0 {
		bare.Header = nil
	}
	if len(bare.Args) == 0 {
		bare.Args = nil
	}
	return reflect.ValueOf(bare).IsZero()
}

// checkTarget is a field that selects a type of check.
type checkTarget struct {
	field, checkType string
	set              bool
}

func (d *CheckDefinition) targets() []checkTarget {
	var found []checkTarget
	for _, target := range [...]checkTarget{
		{"HTTP", CheckHTTP, d.HTTP != ""},
		{"TCP", CheckTCP, d.TCP != ""},
		{"UDP", CheckUDP, d.UDP != ""},
		{"GRPC", CheckGRPC, d.GRPC != ""},
		{"H2PING", CheckH2Ping, d.H2PING != ""},
		{"DockerContainerID", CheckDocker, d.DockerContainerID != ""},
		{"Args", CheckScript, len(d.Args) > 0 && d.DockerContainerID == ""},
		{"AliasService or AliasNode", CheckAlias, d.AliasService != "" || d.AliasNode != ""},
		{"TTL", CheckTTL, d.TTL != 0},
	} {
		if target.set {
			found = append(found, target)
		}
	}
	return found
}

// Validate checks a definition that stands alone. Each error names the field.
func (d *CheckDefinition) Validate() error {
	if d.CheckID() == "" {
		return Invalid("Missing check name: set Name")
	}
	if err := cmp.Or(d.validateIdentity(), d.validateType(), d.validateTarget(), d.validateNumbers()); err != nil {
		return Invalid("Invalid check %q: %w", d.CheckID(), err)
	}
	return nil
}

func (d *CheckDefinition) validateIdentity() error {
	if id := d.CheckID(); id == NodeAliveCheck || IsMaintenanceCheck(id) {
		return Invalid("ID is reserved for the agent's own use: choose another")
	}
	if d.Status != "" && !d.Status.Valid() {
		return Invalid("Bad check status: Status %q must be passing, warning or critical", d.Status)
	}
	return cmp.Or(ValidateName("ID", d.CheckID()), ValidateName("ServiceID", d.ServiceID), validateTenancy(d.Namespace, d.Partition))
}

func (d *CheckDefinition) validateType() error {
	found := d.targets()
	switch {
	case d.OSService != "":
		return Invalid("OSService checks are not supported: use Args to run the service manager's status command")
	case len(found) == 0:
		return Invalid("set one of HTTP, TCP, UDP, GRPC, H2PING or Args with an Interval, or TTL, or AliasService")
	case len(found) > 1:
		return Invalid("%s and %s cannot both be set: write two checks", found[0].field, found[1].field)
	}
	switch found[0].checkType {
	case CheckTTL, CheckAlias:
		if d.Interval != 0 && d.TTL != 0 {
			return Invalid("Interval and TTL cannot both be specified: nothing probes a TTL check, so remove Interval")
		}
		return nil
	case CheckDocker:
		if len(d.Args) == 0 {
			return Invalid("Args must hold the command to run in the container")
		}
	}
	if d.Interval <= 0 {
		return Invalid(`Interval must be > 0 for a check with %s: set one such as "10s"`, found[0].field)
	}
	return nil
}

func (d *CheckDefinition) validateTarget() error {
	switch d.Type() {
	case CheckHTTP:
		return d.validateRequest()
	case CheckTCP:
		return validateHostPort("TCP", d.TCP)
	case CheckUDP:
		return validateHostPort("UDP", d.UDP)
	case CheckGRPC:
		address, _, _ := strings.Cut(d.GRPC, "/")
		return validateHostPort("GRPC", address)
	case CheckH2Ping:
		return validateHostPort("H2PING", d.H2PING)
	case CheckScript, CheckDocker:
		if len(d.Args) > 0 && d.Args[0] == "" {
			return Invalid("Args[0] must name the program to run")
		}
	}
	return nil
}

// validateRequest quotes neither the URL nor a header's value: both may hold a secret.
func (d *CheckDefinition) validateRequest() error {
	if u, err := url.Parse(d.HTTP); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return Invalid("HTTP must be a URL that starts with http:// or https:// and names a host")
	}
	if d.Method != "" && !httpguts.ValidHeaderFieldName(d.Method) {
		return Invalid("Method %q is not an HTTP method", d.Method)
	}
	for name, values := range d.Header {
		if !httpguts.ValidHeaderFieldName(name) {
			return Invalid("Header %q is not a header's name", name)
		}
		for _, value := range values {
			if !httpguts.ValidHeaderFieldValue(value) {
				return Invalid("Header %q has a control character in its value", name)
			}
		}
	}
	return nil
}

func validateHostPort(field, address string) error {
	_, port, err := net.SplitHostPort(address)
	if err != nil || port == "" || strings.Contains(address, "/") {
		return Invalid(`%s %q must be a host and a port, such as "127.0.0.1:8080"`, field, address)
	}
	if number, err := strconv.Atoi(port); err == nil {
		return validatePort(field+" port", number)
	}
	return nil
}

func (d *CheckDefinition) validateNumbers() error {
	for _, number := range [...]struct {
		field string
		value int64
	}{
		{"TTL", int64(d.TTL)},
		{"Timeout", int64(d.Timeout)},
		{"DeregisterCriticalServiceAfter", int64(d.DeregisterCriticalServiceAfter)},
		{"SuccessBeforePassing", int64(d.SuccessBeforePassing)},
		{"FailuresBeforeWarning", int64(d.FailuresBeforeWarning)},
		{"FailuresBeforeCritical", int64(d.FailuresBeforeCritical)},
		{"OutputMaxSize", int64(d.OutputMaxSize)},
	} {
		if number.value < 0 {
			return Invalid("%s must not be negative", number.field)
		}
	}
	if d.FailuresBeforeWarning > d.FailuresBeforeCritical {
		return Invalid("FailuresBeforeWarning can't be higher than FailuresBeforeCritical")
	}
	return nil
}

// validateTenancy accepts the one namespace and partition that there is.
func validateTenancy(namespace, partition string) error {
	if namespace != "" && namespace != "default" {
		return Invalid("Namespace %q: namespaces are not supported; leave it empty", namespace)
	}
	if partition != "" && partition != "default" {
		return Invalid("Partition %q: partitions are not supported; leave it empty", partition)
	}
	return nil
}

// Check returns the catalog's entry for a valid definition, before any result.
// Nothing of the probe is in it: a URL or a header may hold a secret.
func (d *CheckDefinition) Check() *Check {
	c := &Check{CheckID: d.CheckID(), Name: cmp.Or(d.Name, d.ID), Status: d.Status, Notes: d.Notes, ServiceID: d.ServiceID, Type: d.Type()}
	if c.Type != CheckTTL && c.Type != CheckAlias {
		c.Interval = d.Interval.String()
		if d.Timeout > 0 {
			c.Timeout = d.Timeout.String()
		}
	}
	c.Normalize()
	return c
}

// The IDs of the critical checks that stand for maintenance mode.
const (
	NodeMaintenanceCheck     = "_node_maintenance"
	ServiceMaintenancePrefix = "_service_maintenance:"
)

// IsMaintenanceCheck reports whether id stands for a node's or a service's maintenance mode.
func IsMaintenanceCheck(id string) bool {
	return id == NodeMaintenanceCheck || strings.HasPrefix(id, ServiceMaintenancePrefix)
}
