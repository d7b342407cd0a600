package httpapi

import (
	"cmp"

	"github.com/legate-mesh/legate/internal/document"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops/catalog"
)

// The shapes that the catalog has on the wire where they differ from the model's.

// catalogService is an instance as /v1/catalog/service lists it.
type catalogService struct {
	ID                       string
	Node                     string
	Address                  string
	Datacenter               string
	TaggedAddresses          map[string]string
	NodeMeta                 map[string]string
	ServiceKind              model.ServiceKind
	ServiceID                string
	ServiceName              string
	ServiceTags              []string
	ServiceAddress           string
	ServiceTaggedAddresses   map[string]model.ServiceAddress `json:",omitempty"`
	ServiceWeights           model.Weights
	ServiceMeta              map[string]string
	ServicePort              int
	ServicePorts             model.ServicePorts `json:",omitempty"`
	ServiceSocketPath        string
	ServiceEnableTagOverride bool
	ServiceProxy             *model.Proxy
	ServiceConnect           model.Connect
	ServiceLocality          *model.Locality `json:",omitempty" bexpr:"-"`
	model.Indexes
}

func catalogServiceOf(i model.Instance) catalogService {
	n, s := i.Node, i.Service
	return catalogService{
		ID: n.ID, Node: n.Node, Address: n.Address, Datacenter: n.Datacenter, TaggedAddresses: n.TaggedAddresses, NodeMeta: n.Meta,
		ServiceKind: s.Kind, ServiceID: s.ID, ServiceName: s.Service, ServiceTags: s.Tags, ServiceAddress: s.Address,
		ServiceTaggedAddresses: s.TaggedAddresses, ServiceWeights: s.Weights, ServiceMeta: neverNull(s.Meta),
		ServicePort: s.Port, ServicePorts: s.Ports, ServiceSocketPath: s.SocketPath, ServiceEnableTagOverride: s.EnableTagOverride,
		ServiceProxy: &s.Proxy, ServiceConnect: s.Connect, ServiceLocality: s.Locality, Indexes: s.Indexes,
	}
}

func neverNull(meta map[string]string) map[string]string {
	if meta == nil {
		return map[string]string{}
	}
	return meta
}

// scopeFields are those that Consul's client sends for features that Legate lacks.
type scopeFields struct {
	Namespace string
	Partition string
	PeerName  string
}

func (s scopeFields) check() error {
	switch {
	case s.Namespace != "" && s.Namespace != "default":
		return model.Invalid("Namespace %.64q: Namespaces are a Consul Enterprise feature; leave it out", s.Namespace)
	case s.Partition != "" && s.Partition != "default":
		return model.Invalid("Partition %.64q: Partitions are a Consul Enterprise feature; leave it out", s.Partition)
	case s.PeerName != "":
		return model.Invalid("PeerName %.64q: Legate has no cluster peering; leave it out", s.PeerName)
	}
	return nil
}

// Embedded under their own names, these types would hide their fields Node and Service.
type (
	nodeFields    = model.Node
	serviceFields = model.Service
)

type nodeBody struct {
	nodeFields
	scopeFields
}

type serviceBody struct {
	serviceFields
	scopeFields
	Connect struct {
		Native         bool
		SidecarService *document.Node
	}
	ContentHash string // as read from an agent
	Datacenter  string // likewise
}

func (b *serviceBody) service() (*model.Service, error) {
	if b.Connect.SidecarService != nil {
		return nil, model.Invalid("Connect.SidecarService works only in a registration with an agent: register the proxy as a service of its own")
	}
	b.serviceFields.Connect.Native = b.Connect.Native
	return &b.serviceFields, b.check()
}

type checkBody struct {
	model.Check
	scopeFields
}

type registrationBody struct {
	scopeFields
	ID              string
	Node            string
	Address         string
	Datacenter      string
	TaggedAddresses map[string]string
	NodeMeta        map[string]string
	Locality        *model.Locality
	SkipNodeUpdate  bool
	Service         *serviceBody
	Check           *checkBody
	Checks          []*checkBody
	WriteRequest    *document.Node // Consul ignores it too
	Token           string         // likewise
}

func (b *registrationBody) registration() (catalog.Registration, error) {
	r := catalog.Registration{KeepNode: b.SkipNodeUpdate, Node: model.Node{
		ID: b.ID, Node: b.Node, Address: b.Address, Datacenter: b.Datacenter,
		TaggedAddresses: b.TaggedAddresses, Meta: b.NodeMeta, Locality: b.Locality,
	}}
	var err error
	if b.Service != nil {
		r.Service, err = b.Service.service()
	}
	for _, check := range append(b.Checks, b.Check) {
		if check != nil {
			r.Checks, err = append(r.Checks, &check.Check), cmp.Or(err, check.check())
		}
	}
	return r, cmp.Or(err, b.check())
}

type deregistrationBody struct {
	scopeFields
	Node         string
	ServiceID    string
	CheckID      string
	Datacenter   string
	Address      string         // obsolete
	WriteRequest *document.Node // Consul ignores it too
	Token        string         // likewise
}
