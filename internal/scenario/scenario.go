// Package scenario is the one table of routing and intention cases that both
// proxies are held to. Tests send real traffic for each through the built-in
// proxy, and compare its xDS resources with golden files. Only tests import it.
package scenario

import (
	"cmp"
	"slices"

	"github.com/hashicorp/consul/api"
)

// In every scenario, Caller has one upstream: Callee.
const (
	Caller = "web"
	Callee = "api"
)

// A Scenario is a small mesh, and calls whose results follow from it.
type Scenario struct {
	Name string // fit for a file's name
	// DefaultDeny sets default_intention_policy to deny.
	DefaultDeny bool
	// Entries are config entries in HCL, in an order in which they can be written.
	Entries []string
	// Instances each have a sidecar. The first one's is the called side that the scenario is about.
	Instances []Instance
	// UpstreamConfig is the Config of the caller's upstream.
	UpstreamConfig map[string]any
	// ProxyConfig is the Config of the first instance's sidecar.
	ProxyConfig map[string]any
	// Expose is that of the first instance's sidecar. Its ports stand for any that are free.
	Expose api.ExposeConfig
	Calls  []Call
}

// An Instance is one registration, with the behaviour of the application behind it.
type Instance struct {
	ID      string
	Service string // default: Callee
	Meta    map[string]string
	Weight  int    // while passing; default: 1
	Status  string // of its check; default: passing
	// Answers is the HTTP status that the application gives to everything. Default: 200.
	Answers int
	// Dead means that the sidecar runs and the application does not.
	Dead bool
}

// Name returns the instance's service.
func (i Instance) Name() string { return cmp.Or(i.Service, Callee) }

// Health returns the status of the instance's check.
func (i Instance) Health() string { return cmp.Or(i.Status, api.HealthPassing) }

// A Call is a request from Caller to Callee, and what must come of it.
type Call struct {
	// TCP makes it a plain connection, of which only Want.From is checked.
	TCP    bool
	Method string // default: GET
	Path   string // sent as it is, query included; default: "/". Under /slow the application does not answer.
	Header map[string]string
	Body   string
	// Exposed sends it to the first exposed port, from outside the mesh.
	Exposed bool
	// Ignore is how many times it is sent first, with any result.
	Ignore int
	// Times is how often it is then sent. Default: once.
	Times int
	Want  Want
}

// Want is the result of a Call. A field that is not set is not checked.
type Want struct {
	Status int // default: 200
	// From has each instance that may answer, with its share in percent.
	From map[string]int
	// Sticky means that one instance gives every answer.
	Sticky bool
	// Path and Header are as the application sees them. An empty value is a header that must be absent.
	Path   string
	Header map[string]string
	// ResponseHeader is as the caller sees it, under the same rule.
	ResponseHeader map[string]string
}

// All returns every scenario.
func All() []Scenario {
	return slices.Concat(resolvers(), routers(), intentions(), localTimeouts())
}

func only(id string) map[string]int { return map[string]int{id: 100} }

func speaks(service, protocol string) string {
	return `Kind = "service-defaults"` + "\n" + `Name = "` + service + `"` + "\n" + `Protocol = "` + protocol + `"`
}

// versions defines the subsets of versioned's instances, and is open for more fields.
const versions = `
	Kind = "service-resolver"
	Name = "api"
	DefaultSubset = "v1"
	Subsets = {
		v1 = { Filter = "Service.Meta.version == 1" }
		v2 = { Filter = "Service.Meta.version == 2" }
	}
`

func versioned() []Instance {
	return []Instance{{ID: "api-1", Meta: map[string]string{"version": "1"}}, {ID: "api-2", Meta: map[string]string{"version": "2"}}}
}
