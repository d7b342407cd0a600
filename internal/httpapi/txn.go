package httpapi

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/legate-mesh/legate/internal/document"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops/txn"
)

// TxnRoutes returns the route of transactions, whose body may have maxBody bytes.
func TxnRoutes(runner txn.Runner, maxBody int) []Route {
	return []Route{{
		Method: http.MethodPut, Path: "/v1/txn", Place: ByConsistency, Access: Checked,
		Limit: Limit{Bytes: maxBody, Setting: "limits.txn_max_req_len"},
		OnlyReads: func(r *Request) bool {
			steps, err := decodeTxn(r)
			return err == nil && txn.ReadOnly(steps)
		},
		Serve: func(r *Request) error {
			steps, err := decodeTxn(r)
			if err != nil {
				return err
			}
			result, err := runner.Run(r.Context(), r.Caller, steps)
			failures, rolledBack := errors.AsType[model.TxnError](err)
			if err != nil && !rolledBack {
				return err
			}
			if txn.ReadOnly(steps) {
				r.SetIndex(0)
			}
			if result.Filtered {
				r.SetFiltered()
			}
			if rolledBack {
				r.failure = err
				return r.JSONStatus(http.StatusConflict, txnResponse{Errors: failures})
			}
			return r.JSON(txnResponse{Results: withNullTags(result.Results)})
		},
	}}
}

// withNullTags gives a check without tags null for them. Consul does so here, and nowhere else.
func withNullTags(results []model.TxnResult) []model.TxnResult {
	for i, result := range results {
		if result.Check != nil && len(result.Check.ServiceTags) == 0 {
			check := *result.Check
			check.ServiceTags, results[i].Check = nil, &check
		}
	}
	return results
}

type txnResponse struct {
	Results []model.TxnResult
	Errors  model.TxnError
}

type txnOpBody struct {
	KV *struct {
		model.KVOp
		scopeFields
	}
	Node *struct {
		Verb model.Verb
		Node nodeBody
	}
	Service *struct {
		Verb    model.Verb
		Node    string
		Service serviceBody
	}
	Check *struct {
		Verb  model.Verb
		Check checkBody
	}
}

func decodeTxn(r *Request) ([]model.TxnOp, error) {
	var body []txnOpBody
	if err := r.DecodeWith(document.Decoder{IgnoreUnknown: true}, &body); err != nil {
		return nil, err
	}
	steps := make([]model.TxnOp, len(body))
	var err error
	for i, op := range body {
		if op.KV != nil {
			steps[i].KV, err = &op.KV.KVOp, cmp.Or(err, op.KV.check())
		}
		if op.Node != nil {
			steps[i].Node, err = &model.NodeOp{Verb: op.Node.Verb, Node: op.Node.Node.nodeFields}, cmp.Or(err, op.Node.Node.check())
		}
		if op.Service != nil {
			service, serviceErr := op.Service.Service.service()
			if serviceErr != nil {
				return nil, serviceErr
			}
			steps[i].Service = &model.ServiceOp{Verb: op.Service.Verb, Node: op.Service.Node, Service: *service}
		}
		if op.Check != nil {
			steps[i].Check, err = &model.CheckOp{Verb: op.Check.Verb, Check: op.Check.Check.Check}, cmp.Or(err, op.Check.Check.check())
		}
	}
	return steps, err
}
