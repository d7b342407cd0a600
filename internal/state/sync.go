package state

import (
	"slices"

	"github.com/legate-mesh/legate/internal/model"
)

const kindDrift Kind = "drift"

// DriftTopic moves when anybody but the node's own agent changes the node, its
// services or its checks. It has an index and no rows.
func DriftTopic(node string) Topic { return Topic{kindDrift, fold(node)} }

func syncArea() area {
	return area{
		commands: []Command{new(SyncNode)},
		topics: map[Kind]topicRule{kindDrift: {
			exists:  func(v *View, node string) bool { return v.nodes.get(node) != nil },
			extract: func(*View, *txn, string) {},
		}},
	}
}

func (tx *txn) touchDrift(node string) {
	if !tx.syncing {
		tx.touch(DriftTopic(node))
	}
}

// SyncNode is a batch of an agent's changes to its own services and checks,
// which must be normalized and valid. One entry that cannot be written does
// not hold up the rest.
type SyncNode struct {
	Node           string          `cbor:"1,keyasint"`
	Services       []SyncedService `cbor:"2,keyasint,omitempty"`
	Checks         []*model.Check  `cbor:"3,keyasint,omitempty"`
	RemoveServices []string        `cbor:"4,keyasint,omitempty"`
	RemoveChecks   []string        `cbor:"5,keyasint,omitempty"`
}

// SyncedService is one service of a SyncNode.
type SyncedService struct {
	Service *model.Service `cbor:"1,keyasint"`
	// Authorized says that a token allows the service's identity. Without it,
	// the service is written only over one with the same identity.
	Authorized bool `cbor:"2,keyasint,omitempty"`
	KeepTags   bool `cbor:"3,keyasint,omitempty"`
}

func (*SyncNode) name() string { return "catalog.sync" }

func (c *SyncNode) apply(tx *txn) error {
	if tx.Node(c.Node) == nil {
		return NodeNotListed(c.Node)
	}
	tx.syncing = true
	for _, update := range c.Services {
		if s := update.over(tx.Service(c.Node, update.Service.ID)); s != nil {
			if err := tx.putService(c.Node, s); err != nil {
				return err
			}
		}
	}
	for _, check := range c.Checks {
		if check.ServiceID != "" && tx.Service(c.Node, check.ServiceID) == nil {
			tx.removeCheck(c.Node, check.CheckID)
			continue
		}
		check.Node = c.Node
		if err := tx.putCheck(check); err != nil {
			return err
		}
	}
	for _, id := range c.RemoveChecks {
		tx.removeCheck(c.Node, id)
	}
	for _, id := range c.RemoveServices {
		tx.removeService(c.Node, id)
	}
	return nil
}

// NodeNotListed returns the passing error for a sync that is ahead of its node's entry.
func NodeNotListed(node string) error {
	return model.NotApplied("node %q is not in the catalog yet", node)
}

// over returns what to store in place of old, or nil if that is not allowed.
func (u SyncedService) over(old *model.Service) *model.Service {
	if !u.Authorized && (old == nil || old.Identity() != u.Service.Identity()) {
		return nil
	}
	s := *u.Service
	if u.KeepTags && old != nil {
		s.Tags = old.Tags
	}
	return &s
}

// Trim drops from c what would change nothing in v, and reports whether
// anything is left. A repair that finds all in order so costs no write.
func (c *SyncNode) Trim(v *View) bool {
	created := make(map[string]bool)
	c.Services = slices.DeleteFunc(c.Services, func(u SyncedService) bool {
		old := v.Service(c.Node, u.Service.ID)
		s := u.over(old)
		created[u.Service.ID] = s != nil && old == nil
		return s == nil || old != nil && old.SameAs(s)
	})
	c.Checks = slices.DeleteFunc(c.Checks, func(check *model.Check) bool {
		old := v.Check(c.Node, check.CheckID)
		if old == nil {
			return check.ServiceID != "" && !created[check.ServiceID] && v.Service(c.Node, check.ServiceID) == nil
		}
		filled := *check
		filled.Node, filled.ServiceName, filled.ServiceTags = old.Node, old.ServiceName, old.ServiceTags
		return old.SameAs(&filled)
	})
	c.RemoveServices = slices.DeleteFunc(c.RemoveServices, func(id string) bool { return v.Service(c.Node, id) == nil })
	c.RemoveChecks = slices.DeleteFunc(c.RemoveChecks, func(id string) bool { return v.Check(c.Node, id) == nil })
	return len(c.Services)+len(c.Checks)+len(c.RemoveServices)+len(c.RemoveChecks) > 0
}
