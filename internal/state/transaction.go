package state

import (
	"fmt"
	"time"

	"github.com/legate-mesh/legate/internal/model"
)

func txnArea() area { return area{commands: []Command{new(Transact)}} }

// Transact runs prepared operations as one: each sees those before it, and if
// any fails, a model.TxnError lists all that did and nothing changes.
type Transact struct{ Ops []model.TxnOp }

func (*Transact) name() string { return "txn" }

func (c *Transact) apply(tx *txn) error {
	var failures model.TxnError
	for i, op := range c.Ops {
		var err error
		switch {
		case op.KV != nil:
			err = tx.runKVOp(op.KV)
		case op.Node != nil:
			err = tx.runNodeOp(op.Node)
		case op.Service != nil:
			err = tx.runServiceOp(op.Service)
		case op.Check != nil:
			err = tx.runCheckOp(op.Check)
		}
		if err != nil {
			failures = append(failures, model.TxnFailure{OpIndex: i, What: err.Error()})
		}
	}
	if len(failures) > 0 {
		return failures
	}
	return nil
}

// Transact answers a transaction whose operations all read.
func (v *View) Transact(ops []model.TxnOp) ([]model.TxnResult, error) {
	tx := v.begin(v.applied, time.Time{})
	if err := (&Transact{Ops: ops}).apply(tx); err != nil {
		return nil, err
	}
	return tx.results, nil
}

func (tx *txn) runKVOp(op *model.KVOp) error {
	if !op.Verb.Reads() {
		if err := tx.writeKey(op); err != nil {
			return err
		}
	}
	e := tx.Key(op.Key)
	switch op.Verb {
	case model.VerbGetTree:
		for _, e := range tx.Keys(op.Key) {
			tx.results = append(tx.results, model.TxnResult{KV: e})
		}
		return nil
	case model.VerbCheckNotExists:
		if e != nil {
			return fmt.Errorf("key %q exists", op.Key)
		}
		return nil
	case model.VerbDelete, model.VerbDeleteCAS, model.VerbDeleteTree:
		return nil
	case model.VerbGetOrEmpty:
		if e == nil {
			e = &model.KVEntry{Key: op.Key}
		}
	default:
	}
	switch {
	case e == nil:
		return fmt.Errorf("key %q doesn't exist", op.Key)
	case op.Verb == model.VerbCheckSession && e.Session != op.Session:
		return fmt.Errorf("failed session check for key %q, current session %q != %q", op.Key, e.Session, op.Session)
	case op.Verb == model.VerbCheckIndex && e.ModifyIndex != op.Index:
		return fmt.Errorf("failed index check for key %q, current modify index %d != %d", op.Key, e.ModifyIndex, op.Index)
	case op.Verb != model.VerbGet && op.Verb != model.VerbGetOrEmpty:
		bare := *e
		bare.Value = nil
		e = &bare
	}
	tx.results = append(tx.results, model.TxnResult{KV: e})
	return nil
}

// catalogStep is an operation on a node, a service or a check, whose verbs all mean the same.
type catalogStep struct {
	verb    model.Verb
	what    string // names the object in an error
	current uint64 // its ModifyIndex, or zero if it is missing
	wanted  uint64 // the ModifyIndex that a CAS verb expects
	put     func() error
	remove  func()
	result  func() model.TxnResult
}

func (tx *txn) runCatalogStep(s catalogStep) error {
	switch s.verb {
	case model.VerbGet:
		if s.current == 0 {
			return fmt.Errorf("%s doesn't exist", s.what)
		}
	case model.VerbSet, model.VerbCAS:
		if s.verb == model.VerbCAS && s.current != s.wanted {
			return fmt.Errorf("failed to set %s, index is stale", s.what)
		}
		if err := s.put(); err != nil {
			return err
		}
	case model.VerbDelete, model.VerbDeleteCAS:
		if s.verb == model.VerbDeleteCAS && (s.current == 0 || s.current != s.wanted) {
			return fmt.Errorf("failed to delete %s, index is stale", s.what)
		}
		s.remove()
		return nil
	default:
		return fmt.Errorf("unknown verb %q", s.verb)
	}
	tx.results = append(tx.results, s.result())
	return nil
}

func (tx *txn) runNodeOp(op *model.NodeOp) error {
	name := op.Node.Node
	if n := tx.NodeByID(op.Node.ID); n != nil && op.Verb == model.VerbGet {
		name = n.Node
	}
	step := catalogStep{
		verb: op.Verb, what: fmt.Sprintf("node %q", name), wanted: op.Node.ModifyIndex,
		put:    func() error { return tx.putNode(&op.Node) },
		remove: func() { tx.removeNode(name) },
		result: func() model.TxnResult { return model.TxnResult{Node: tx.Node(name)} },
	}
	if n := tx.Node(name); n != nil {
		step.current = n.ModifyIndex
	}
	return tx.runCatalogStep(step)
}

func (tx *txn) runServiceOp(op *model.ServiceOp) error {
	id := op.Service.ID
	step := catalogStep{
		verb: op.Verb, what: fmt.Sprintf("service %q on node %q", id, op.Node), wanted: op.Service.ModifyIndex,
		put:    func() error { return tx.putService(op.Node, &op.Service) },
		remove: func() { tx.removeService(op.Node, id) },
		result: func() model.TxnResult { return model.TxnResult{Service: tx.Service(op.Node, id)} },
	}
	if s := tx.Service(op.Node, id); s != nil {
		step.current = s.ModifyIndex
	}
	return tx.runCatalogStep(step)
}

func (tx *txn) runCheckOp(op *model.CheckOp) error {
	node, id := op.Check.Node, op.Check.CheckID
	step := catalogStep{
		verb: op.Verb, what: fmt.Sprintf("check %q on node %q", id, node), wanted: op.Check.ModifyIndex,
		put:    func() error { return tx.putCheck(&op.Check) },
		remove: func() { tx.removeCheck(node, id) },
		result: func() model.TxnResult { return model.TxnResult{Check: tx.Check(node, id)} },
	}
	if c := tx.Check(node, id); c != nil {
		step.current = c.ModifyIndex
	}
	return tx.runCatalogStep(step)
}
