package httpapi

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/audit"
	"github.com/legate-mesh/legate/internal/document"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
)

// Bounds on what a caller can put into one line of the audit log.
const (
	maxAuditText   = 1024
	maxAuditParams = 16
)

// Note adds a fact, which must be no secret, to the request's line in the audit log.
func (r *Request) Note(key, value string) {
	if value == "" {
		return
	}
	if r.notes == nil {
		r.notes = make(map[string]string)
	}
	r.notes[key] = clip(value)
}

func clip(text string) string { return text[:min(len(text), maxAuditText)] }

// AuditObserver returns the observer that feeds log. A request is recorded on
// the agent that it entered at, and on the one that ran it.
func AuditObserver(log *audit.Log, tokens ops.Tokens) func(*Request, Result) {
	return func(r *Request, result Result) {
		kind := auditType(r, result)
		if kind == "" || r.Linked && result.Relayed {
			return
		}
		event := audit.Event{
			Type: kind, Node: r.Origin.Name, Source: clip(r.Source()), Method: r.Route.Method, Path: clip(r.HTTP.URL.Path),
			Status: result.Status, Relayed: result.Relayed,
		}
		if r.Route.Path == tokenPath || r.Route.Path == tokenLeasePath {
			event.Path = r.Route.Path // a secret is easily put there by mistake; the handler notes a true accessor
		}
		for _, name := range slices.Sorted(maps.Keys(r.Query))[:min(len(r.Query), maxAuditParams)] {
			event.Params = append(event.Params, fmt.Sprintf("%.32s", name))
		}
		if result.Status == http.StatusForbidden && result.Err != nil {
			event.Reason = clip(result.Err.Error())
		}
		if kind != audit.UnknownToken {
			event.Accessor = r.accessor(result, tokens)
			r.noteNames()
			event.Object = r.notes
		}
		log.Record(event)
	}
}

// auditType returns "" for a request that is not recorded.
func auditType(r *Request, result Result) audit.Type {
	denied := result.Status == http.StatusForbidden
	switch path := r.Route.Path; {
	case r.Route.Access == NodeKey:
		return "" // the call that caused it is recorded on its agent
	case path == loginPath:
		return audit.Login
	case denied && result.Err != nil && strings.HasSuffix(result.Err.Error(), model.ErrUnknownToken.Error()):
		return audit.UnknownToken
	case denied:
		return audit.Denial
	case r.Route.Method == http.MethodPut && (path == tokenLeasePath || path == serviceLeasePath):
		return "" // a renewal comes each second, and changes nothing
	case path == logoutPath:
		return audit.Logout
	case r.Route.Method == http.MethodGet && path == "/v1/snapshot":
		return audit.Export
	case r.Route.Method == http.MethodGet, path == "/v1/agent/connect/authorize", path == "/v1/discovery-chain/", path == previewPath:
		return ""
	}
	return audit.Change
}

func (r *Request) accessor(result Result, tokens ops.Tokens) string {
	if denial, ok := errors.AsType[*acl.Denial](result.Err); ok {
		return denial.Accessor
	}
	switch {
	case r.Route.Access == Public:
		return ""
	case r.Caller.Rights != nil:
		return r.Caller.Rights.Accessor()
	case model.IsPassing(result.Err):
		return "" // asking would mean a second wait for the servers
	}
	grant, err := tokens.Resolve(r.Context(), r.token)
	if err != nil {
		return ""
	}
	return grant.Rights.Accessor()
}

// namingFields are the fields of request bodies that say what is being changed. None holds a secret.
var namingFields = [][]string{
	{"Kind"}, {"Name"}, {"ID"}, {"Node"}, {"ServiceID"}, {"CheckID"}, {"Service", "Service"}, {"Service", "ID"},
	{"SourceName"}, {"DestinationName"}, {"Action"}, {"AuthMethod"},
}

// noteNames notes what the body names, for a route whose path names nothing.
func (r *Request) noteNames() {
	if len(r.body) == 0 || strings.HasSuffix(r.Route.Path, "/") {
		return
	}
	body, err := document.ParseJSON(r.body)
	if err != nil {
		return
	}
	if body.Kind == document.List {
		r.noteTransaction(body.Items)
		return
	}
	for _, path := range namingFields {
		if field := body.Get(path...); field != nil && field.Kind == document.String {
			r.Note(strings.Join(path, "."), field.Text)
		}
	}
}

func (r *Request) noteTransaction(operations []*document.Node) {
	targets := [][]string{{"KV", "Key"}, {"Node", "Node", "Node"}, {"Service", "Service", "ID"}, {"Check", "Check", "CheckID"}}
	for i, operation := range operations[:min(len(operations), model.MaxTxnOps)] {
		for _, path := range targets {
			if verb, name := operation.Get(path[0], "Verb"), operation.Get(path...); verb != nil && name != nil {
				r.Note(fmt.Sprintf("%s[%d]", path[0], i), verb.Text+" "+name.Text)
			}
		}
	}
}
