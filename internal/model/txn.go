package model

import (
	"cmp"
	"fmt"
)

// TxnOp is one step of a transaction. Exactly one field is set.
type TxnOp struct {
	KV      *KVOp      `cbor:",omitempty"`
	Node    *NodeOp    `cbor:",omitempty"`
	Service *ServiceOp `cbor:",omitempty"`
	Check   *CheckOp   `cbor:",omitempty"`
}

// NodeOp is an operation on a node. The CAS verbs compare its ModifyIndex.
type NodeOp struct {
	Verb Verb
	Node Node
}

// ServiceOp is an operation on a service. The CAS verbs compare its ModifyIndex.
type ServiceOp struct {
	Verb    Verb
	Node    string
	Service Service
}

// CheckOp is an operation on a check. The CAS verbs compare its ModifyIndex.
type CheckOp struct {
	Verb  Verb
	Check Check
}

// Verb returns the verb of whichever operation is set.
func (op TxnOp) Verb() Verb {
	switch {
	case op.KV != nil:
		return op.KV.Verb
	case op.Node != nil:
		return op.Node.Verb
	case op.Service != nil:
		return op.Service.Verb
	case op.Check != nil:
		return op.Check.Verb
	}
	return ""
}

// Prepare normalizes and checks the operation, with maxValue as the limit on a key's value.
func (op TxnOp) Prepare(maxValue int) error {
	set := 0
	for _, isSet := range []bool{op.KV != nil, op.Node != nil, op.Service != nil, op.Check != nil} {
		if isSet {
			set++
		}
	}
	verb := op.Verb()
	writesObject := verb == VerbSet || verb == VerbCAS
	switch {
	case set != 1:
		return Invalid("an operation needs exactly one of KV, Node, Service and Check")
	case op.KV != nil:
		return op.KV.Validate(maxValue)
	case !verb.appliesToAll():
		return Invalid("unknown verb %q: use get, set, cas, delete or delete-cas", verb)
	case op.Node != nil && writesObject:
		if op.Node.Node.Address == "" {
			return Invalid("Must provide address: set Node.Address")
		}
		return op.Node.Node.Validate()
	case op.Service != nil:
		op.Service.Service.Normalize()
		if writesObject {
			return cmp.Or(ValidateName("Node", op.Service.Node), op.Service.Service.Validate())
		}
	case op.Check != nil:
		op.Check.Check.Normalize()
		if writesObject {
			return cmp.Or(ValidateName("Node", op.Check.Check.Node), op.Check.Check.Validate())
		}
	}
	return nil
}

// TxnResult is one object that a transaction read or wrote.
type TxnResult struct {
	KV      *KVEntry `json:",omitempty"`
	Node    *Node    `json:",omitempty"`
	Service *Service `json:",omitempty"`
	Check   *Check   `json:",omitempty"`
}

// TxnFailure says why one operation of a transaction failed.
type TxnFailure struct {
	OpIndex int
	What    string
	Cause   error `json:"-"` // set for a denial
}

// TxnError lists the failures of a transaction that was rolled back. It is never empty.
type TxnError []TxnFailure

func (e TxnError) Error() string {
	return fmt.Sprintf("transaction rolled back: operation %d: %s", e[0].OpIndex, e[0].What)
}

// Unwrap returns the first failure's cause, if it has one.
func (e TxnError) Unwrap() error { return e[0].Cause }
