// Package chain compiles a service's config entries into its discovery chain:
// the routes, splits and resolvers that lead a caller to sets of instances.
// It also merges the central defaults into a proxy's registration.
//
// Everything here is a pure function of the entries, so servers check writes
// with the same code that agents and proxies route by.
package chain

import (
	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/model"
)

// Chain is a graph without cycles from StartNode to Targets. Its JSON is that
// of Consul's compiled chain. It shares parts with the entries: never change it.
type Chain struct {
	ServiceName string
	Namespace   string
	Partition   string
	Datacenter  string
	// CustomizationHash is set if an override changed the result, and tells such chains apart.
	CustomizationHash string `json:",omitempty"`
	// Default is true if no router, splitter or resolver went into the chain.
	Default         bool `json:",omitempty"`
	Protocol        string
	ServiceMeta     map[string]string    `json:",omitempty"`
	EnvoyExtensions []api.EnvoyExtension `json:",omitempty"`
	StartNode       string
	Nodes           map[string]*Node
	Targets         map[string]*Target
}

// The types of node. A router leads to splitters and resolvers, and a splitter
// only to resolvers.
const (
	RouterNode   = api.DiscoveryGraphNodeTypeRouter
	SplitterNode = api.DiscoveryGraphNodeTypeSplitter
	ResolverNode = api.DiscoveryGraphNodeTypeResolver
)

// Node is one step of a chain. Its Type says which of Routes, Splits and Resolver it has.
type Node struct {
	Type         string
	Name         string
	Routes       []Route           `json:",omitempty"` // the last matches every request
	Splits       []Split           `json:",omitempty"`
	Resolver     *Resolver         `json:",omitempty"`
	LoadBalancer *api.LoadBalancer `json:",omitempty"`
}

func (n *Node) key() string { return n.Type + ":" + n.Name }

// Route sends the requests that match its definition to a node.
type Route struct {
	Definition *api.ServiceRoute
	NextNode   string
}

// Split sends a share of the requests to a resolver node.
type Split struct {
	// Definition holds the header changes of every splitter on the way.
	Definition *api.ServiceSplit
	Weight     float32 // in percent
	NextNode   string
}

// Resolver names the target to use, and those to try when it has no healthy instance.
type Resolver struct {
	Default        bool           `json:",omitempty"` // the service has no resolver entry
	ConnectTimeout model.Duration `json:",omitempty"`
	RequestTimeout model.Duration `json:",omitempty"`
	Target         string
	Failover       *Failover `json:",omitempty"`
}

// Failover lists targets in the order to try them.
type Failover struct {
	Targets []string
	Policy  *api.ServiceResolverFailoverPolicy `json:",omitempty"`
}

// Target is a set of instances: those of a service that pass a subset's filter.
type Target struct {
	ID             string
	Service        string
	ServiceSubset  string `json:",omitempty"`
	Namespace      string
	Partition      string
	Datacenter     string `json:",omitempty"`
	Peer           string `json:",omitempty"`
	MeshGateway    api.MeshGatewayConfig
	Subset         api.ServiceResolverSubset
	ConnectTimeout model.Duration `json:",omitempty"`
	External       bool           `json:",omitempty"` // SNI is the service's ExternalSNI
	SNI            string
	Name           string
}
