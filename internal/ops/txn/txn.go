// Package txn is transactions over keys, nodes, services and checks.
package txn

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/ops/catalog"
	"github.com/legate-mesh/legate/internal/ops/kv"
	"github.com/legate-mesh/legate/internal/state"
)

// Runner runs transactions.
type Runner struct {
	Store      *state.Store
	Log        state.Log
	Keys       kv.Store
	Datacenter string
}

// Result is what a transaction read and wrote.
type Result struct {
	Results  []model.TxnResult
	Filtered bool // the caller's rights hid some
}

// ReadOnly reports whether no operation writes, so that any server can answer.
func ReadOnly(steps []model.TxnOp) bool {
	return !slices.ContainsFunc(steps, func(op model.TxnOp) bool { return !op.Verb().Reads() })
}

// Run runs the operations as one. If any is denied or fails, the error is a
// model.TxnError and nothing has changed.
func (r Runner) Run(ctx context.Context, caller ops.Caller, steps []model.TxnOp) (Result, error) {
	if err := r.prepare(steps); err != nil {
		return Result{}, err
	}
	view, err := r.Store.ViewOf(ctx, state.Want{Topic: state.AnyTopic})
	if err != nil {
		return Result{}, err
	}
	var denials model.TxnError
	for i := range steps {
		if err := caller.Rights.Require(r.needs(view, steps[:i], steps[i])...); err != nil {
			denials = append(denials, model.TxnFailure{OpIndex: i, What: err.Error(), Cause: err})
		}
	}
	if denials != nil {
		return Result{}, denials
	}

	var results []model.TxnResult
	if ReadOnly(steps) {
		results, err = view.Transact(steps)
	} else {
		var outcome state.Outcome
		outcome, err = r.Log.Apply(ctx, &state.Transact{Ops: steps})
		results = outcome.Results
	}
	if err != nil {
		return Result{}, err
	}
	rights := ops.RightsOf(caller.Rights)
	results = ops.Keep(results, func(result model.TxnResult) bool { return rights.Keeps(toSee(result)) })
	return Result{Results: results, Filtered: rights.Filtered()}, nil
}

func (r Runner) prepare(steps []model.TxnOp) error {
	if len(steps) > model.MaxTxnOps {
		return model.TooLarge("Transaction contains too many operations (%d > %d): this limit is fixed, so split it", len(steps), model.MaxTxnOps)
	}
	for i, op := range steps {
		if err := op.Prepare(r.Keys.MaxValueSize); err != nil {
			return fmt.Errorf("operation %d: %w", i, err)
		}
		if op.Node != nil {
			op.Node.Node.Datacenter = r.Datacenter
		}
	}
	return nil
}

// needs returns the permissions that op takes, after the operations earlier.
func (r Runner) needs(view *state.View, earlier []model.TxnOp, op model.TxnOp) []acl.Permission {
	verb := op.Verb()
	removes := verb == model.VerbDelete || verb == model.VerbDeleteCAS
	switch {
	case op.KV != nil:
		return r.Keys.Needs(op.KV)
	case verb == model.VerbGet:
		return nil // its result is filtered
	case op.Node != nil && removes:
		return []acl.Permission{catalog.ToRemove(view, op.Node.Node.Node, "", "")}
	case op.Node != nil:
		return catalog.ToWriteNode(view, &op.Node.Node)
	case op.Service != nil && removes:
		return []acl.Permission{catalog.ToRemove(view, op.Service.Node, op.Service.Service.ID, "")}
	case op.Service != nil:
		return catalog.ToWriteService(view, op.Service.Node, &op.Service.Service)
	case removes:
		return []acl.Permission{catalog.ToRemove(view, op.Check.Check.Node, "", op.Check.Check.CheckID)}
	}
	return catalog.ToWriteCheck(view, &op.Check.Check, writtenOwner(earlier, &op.Check.Check))
}

// writtenOwner returns the service of check if one of the operations writes it.
func writtenOwner(earlier []model.TxnOp, check *model.Check) *model.Service {
	for _, op := range slices.Backward(earlier) {
		writes := op.Verb() == model.VerbSet || op.Verb() == model.VerbCAS
		if s := op.Service; writes && s != nil && strings.EqualFold(s.Node, check.Node) && s.Service.ID == check.ServiceID {
			return &s.Service
		}
	}
	return nil
}

func toSee(result model.TxnResult) acl.Permission {
	switch {
	case result.KV != nil:
		return acl.Key.Read(result.KV.Key)
	case result.Node != nil:
		return acl.Node.Read(result.Node.Node)
	case result.Service != nil:
		return acl.Service.Read(result.Service.Service)
	case result.Check.ServiceID != "":
		return acl.Service.Read(result.Check.ServiceName)
	}
	return acl.Node.Read(result.Check.Node)
}
