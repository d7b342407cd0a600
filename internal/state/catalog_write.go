package state

import (
	"cmp"

	"github.com/legate-mesh/legate/internal/model"
)

// Register writes a node and any of its services and checks, which must be
// normalized and valid. What is already stored just so is left alone.
type Register struct {
	Node     *model.Node      `cbor:"1,keyasint"`
	KeepNode bool             `cbor:"2,keyasint,omitempty"` // write the node only if it is missing
	Services []*model.Service `cbor:"3,keyasint,omitempty"`
	Checks   []*model.Check   `cbor:"4,keyasint,omitempty"`
}

func (*Register) name() string { return "catalog.register" }

func (c *Register) apply(tx *txn) error {
	if !c.KeepNode || tx.Node(c.Node.Node) == nil {
		if err := tx.putNode(c.Node); err != nil {
			return err
		}
	}
	for _, s := range c.Services {
		if err := tx.putService(c.Node.Node, s); err != nil {
			return err
		}
	}
	for _, check := range c.Checks {
		check.Node = c.Node.Node
		if err := tx.putCheck(check); err != nil {
			return err
		}
	}
	return nil
}

// Deregister removes a service with its checks, or else a check, or else the
// whole node. Removing what is not there succeeds.
type Deregister struct {
	Node      string
	ServiceID string `cbor:",omitempty"`
	CheckID   string `cbor:",omitempty"`
}

func (*Deregister) name() string { return "catalog.deregister" }

func (c *Deregister) apply(tx *txn) error {
	switch {
	case c.ServiceID != "":
		tx.removeService(c.Node, c.ServiceID)
	case c.CheckID != "":
		tx.removeCheck(c.Node, c.CheckID)
	default:
		tx.removeNode(c.Node)
	}
	return nil
}

// putNode stores n, which it takes over. A known ID under a new name is a
// rename: the old entry goes, with its services.
func (tx *txn) putNode(n *model.Node) error {
	old := tx.Node(n.Node)
	var previous model.Indexes
	if old != nil {
		n.ID, previous = cmp.Or(n.ID, old.ID), old.Indexes
		if old.SameAs(n) {
			return nil
		}
		alive := tx.Check(n.Node, model.NodeAliveCheck)
		if old.ID != "" && fold(old.ID) != fold(n.ID) && alive != nil && alive.Status != model.Critical {
			return model.Refused("Node name %s is reserved by node %s with name %s (%s), which is alive: choose another name", n.Node, old.ID, old.Node, old.Address)
		}
	}
	if renamed := tx.NodeByID(n.ID); renamed != nil && renamed != old {
		tx.removeNode(renamed.Node)
	}
	if old != nil {
		tx.unindexNode(old)
		tx.touchAddress(old.Address)
	}
	n.Indexes = tx.stamp(previous)
	tx.nodes.put(tx, fold(n.Node), n)
	tx.indexNode(n)
	tx.touchNode(n)
	if old != nil && old.Node != n.Node {
		return tx.refreshChecks(tx.NodeChecks(n.Node))
	}
	return nil
}

func (tx *txn) removeNode(name string) {
	n := tx.Node(name)
	if n == nil {
		return
	}
	for _, s := range tx.NodeServices(name) {
		tx.removeService(name, s.ID)
	}
	for _, c := range tx.NodeChecks(name) {
		tx.removeCheck(name, c.CheckID)
	}
	tx.endSessions(name, func(*model.Session) bool { return true })
	tx.nodes.remove(tx, fold(name))
	tx.unindexNode(n)
	tx.touchNode(n)
}

// putService stores s, which it takes over.
func (tx *txn) putService(nodeName string, s *model.Service) error {
	node := fold(nodeName)
	if tx.nodes.get(node) == nil {
		return missingNode(nodeName)
	}
	old := tx.Service(node, s.ID)
	var previous model.Indexes
	if old != nil {
		if old.SameAs(s) {
			return nil
		}
		previous = old.Indexes
		tx.unindexService(node, old)
		tx.touchService(node, old)
	}
	s.Indexes = tx.stamp(previous)
	tx.services.put(tx, compound(node, s.ID), s)
	listChanged := tx.indexService(node, s)
	if old != nil && tx.countTags(old, -1) || listChanged {
		tx.touch(ServiceListTopic)
	}
	tx.touchService(node, s)
	tx.meshSawService(old, s)
	return tx.refreshChecks(tx.checksByService.list(compound(node, s.ID, "")))
}

func (tx *txn) removeService(nodeName, id string) {
	node := fold(nodeName)
	s := tx.Service(node, id)
	if s == nil {
		return
	}
	for _, c := range tx.checksByService.list(compound(node, id, "")) {
		tx.removeCheck(node, c.CheckID)
	}
	tx.services.remove(tx, compound(node, id))
	tx.unindexService(node, s)
	if tx.countTags(s, -1) {
		tx.touch(ServiceListTopic)
	}
	tx.touchService(node, s)
	tx.meshSawService(s, nil)
}

// putCheck stores c, which it takes over, with the names and tags of its node
// and service. A critical check ends the sessions that depend on it.
func (tx *txn) putCheck(c *model.Check) error {
	n := tx.Node(c.Node)
	if n == nil {
		return missingNode(c.Node)
	}
	c.Node, c.ServiceName, c.ServiceTags = n.Node, "", []string{}
	if c.ServiceID != "" {
		s := tx.Service(c.Node, c.ServiceID)
		if s == nil {
			return model.Invalid("Missing service registration: check %q has ServiceID %q, which is not on node %q", c.CheckID, c.ServiceID, c.Node)
		}
		c.ServiceName, c.ServiceTags = s.Service, s.Tags
	}
	var previous model.Indexes
	if old := tx.Check(c.Node, c.CheckID); old != nil {
		if old.SameAs(c) {
			return nil
		}
		previous = old.Indexes
		if old.ServiceID != c.ServiceID {
			tx.checksByService.remove(tx, checkIndexKey(old))
			tx.touchCheck(old)
		}
	}
	c.Indexes = tx.stamp(previous)
	tx.checks.put(tx, compound(fold(c.Node), c.CheckID), c)
	tx.indexCheck(c)
	tx.touchCheck(c)
	if c.Status == model.Critical {
		tx.endSessionsOfCheck(c)
	}
	return nil
}

// refreshChecks brings up to date what checks copy from their node and service.
func (tx *txn) refreshChecks(checks []*model.Check) error {
	for _, c := range checks {
		fresh := *tx.Check(c.Node, c.CheckID)
		if err := tx.putCheck(&fresh); err != nil {
			return err
		}
	}
	return nil
}

func (tx *txn) removeCheck(node, id string) {
	c := tx.Check(node, id)
	if c == nil {
		return
	}
	tx.checks.remove(tx, compound(fold(node), id))
	tx.checksByService.remove(tx, checkIndexKey(c))
	tx.touchCheck(c)
	tx.endSessionsOfCheck(c)
}

func missingNode(name string) error {
	return model.Invalid("Missing node registration: register node %q first", name)
}

func (tx *txn) touchNode(n *model.Node) {
	tx.touch(NodesTopic, CatalogTopic, ChecksTopic, NodeTopic(n.Node)) // checks are listed by node metadata too
	tx.wake(OverviewTopic)
	tx.touchDrift(n.Node)
	tx.trackSuffixes(n.Node)
	tx.touchAddress(n.Address)
	for _, s := range tx.NodeServices(n.Node) {
		tx.touchInstance(s)
		tx.touchAddress(s.Address)
	}
}

func (tx *txn) touchService(node string, s *model.Service) {
	tx.touch(CatalogTopic, NodeTopic(node))
	tx.wake(OverviewTopic)
	tx.touchDrift(node)
	tx.touchAddress(s.Address)
	tx.touchInstance(s)
}

func (tx *txn) touchCheck(c *model.Check) {
	tx.touch(ChecksTopic, NodeTopic(c.Node))
	tx.wake(OverviewTopic)
	tx.touchDrift(c.Node)
	if c.ServiceID == "" {
		for _, s := range tx.NodeServices(c.Node) {
			tx.touchInstance(s)
		}
	} else if s := tx.Service(c.Node, c.ServiceID); s != nil {
		tx.touchInstance(s)
	}
}

func (tx *txn) touchInstance(s *model.Service) {
	tx.touch(ServiceTopic(s.Service))
	if name := s.MeshName(); name != "" {
		tx.touch(MeshServiceTopic(name))
	}
	tx.meshSawInstance(s)
}

func (tx *txn) touchAddress(address string) {
	if topic, ok := addressTopic(address); ok {
		tx.touch(topic)
	}
}
