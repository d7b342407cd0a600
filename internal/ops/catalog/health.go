package catalog

import (
	"slices"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/state"
)

// Reach is a way to get to a service.
type Reach int

// The ways to a service.
const (
	Direct     Reach = iota // its own instances
	ViaMesh                 // whatever accepts mesh connections for it
	ViaIngress              // the ingress gateways that route to it
)

// Selection picks instances of one service.
type Selection struct {
	Nodes
	Service      string
	Reach        Reach
	Tags         []string // an instance must have each
	PassingOnly  bool
	WithDefaults bool // merge central configuration into proxies
}

func (s Selection) matches(i model.Instance) bool {
	lacks := func(tag string) bool { return !i.Service.HasTag(tag) }
	return i.Node.HasMeta(s.Meta) && !slices.ContainsFunc(s.Tags, lacks) && (!s.PassingOnly || i.Status() == model.Passing)
}

// Instances reads the selected instances, with their nodes and checks.
func Instances(s Selection) ops.Read[[]model.Instance] {
	topic, list := state.ServiceTopic(s.Service), (*state.View).Instances
	switch s.Reach {
	case ViaMesh:
		topic, list = state.MeshServiceTopic(s.Service), (*state.View).MeshInstances
	case ViaIngress:
		topic, list = state.IngressTopic(s.Service), (*state.View).IngressInstances
	case Direct:
	}
	if s.WithDefaults {
		topic = state.AnyTopic
	}
	return ops.Read[[]model.Instance]{Topic: topic, Fetch: func(view *state.View, rights *ops.Rights) ([]model.Instance, error) {
		instances := ops.Keep(list(view, s.Service), func(i model.Instance) bool {
			return s.matches(i) && (s.Reach == Direct || rights.Keeps(acl.Service.Read(s.Service))) && keepsInstance(rights, i)
		})
		if s.WithDefaults {
			for i := range instances {
				instances[i].Service = view.WithDefaults(instances[i].Service)
			}
		}
		return nearestFirst(instances, s.Near, func(i model.Instance) string { return i.Node.Node }), nil
	}}
}

// NodeChecks reads the checks of a node and of its services.
func NodeChecks(node string) ops.Read[[]*model.Check] {
	return readChecks(state.NodeTopic(node), Nodes{}, func(view *state.View) []*model.Check { return view.NodeChecks(node) })
}

// ServiceChecks reads the checks of a service's instances, without those of their nodes.
func ServiceChecks(service string, on Nodes) ops.Read[[]*model.Check] {
	return readChecks(state.ServiceTopic(service), on, func(view *state.View) []*model.Check {
		var checks []*model.Check
		for _, instance := range view.Instances(service) {
			checks = append(checks, ops.Keep(instance.Checks, func(c *model.Check) bool { return c.ServiceID != "" })...)
		}
		return checks
	})
}

// ChecksIn reads the checks that have a status, or with "any" all of them.
func ChecksIn(status model.Status, on Nodes) ops.Read[[]*model.Check] {
	return readChecks(state.ChecksTopic, on, func(view *state.View) []*model.Check {
		return ops.Keep(view.Checks(), func(c *model.Check) bool { return status == "any" || c.Status == status })
	})
}

func readChecks(topic state.Topic, on Nodes, list func(*state.View) []*model.Check) ops.Read[[]*model.Check] {
	return ops.Read[[]*model.Check]{Topic: topic, Fetch: func(view *state.View, rights *ops.Rights) ([]*model.Check, error) {
		checks := ops.Keep(list(view), func(c *model.Check) bool {
			return (len(on.Meta) == 0 || view.Node(c.Node).HasMeta(on.Meta)) && rights.Keeps(ToReadCheck(c)...)
		})
		return nearestFirst(checks, on.Near, func(c *model.Check) string { return c.Node }), nil
	}}
}
