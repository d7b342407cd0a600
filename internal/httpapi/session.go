package httpapi

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/legate-mesh/legate/internal/document"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/ops/session"
)

// SessionRoutes returns the routes under /v1/session.
func SessionRoutes(sessions session.Manager) []Route {
	put := func(path string, serve func(*Request) error) Route {
		return Route{Method: http.MethodPut, Path: path, Place: OnLeader, Access: Checked, Serve: serve}
	}
	return []Route{
		put("/v1/session/create", func(r *Request) error {
			wanted, err := decodeSession(r)
			if err != nil {
				return err
			}
			id, err := sessions.Create(r.Context(), r.Caller, wanted)
			if err != nil {
				return err
			}
			return r.JSON(struct{ ID string }{id})
		}),
		put("/v1/session/destroy/", func(r *Request) error {
			id, err := r.Name("session")
			if err != nil {
				return err
			}
			return r.done(sessions.Destroy(r.Context(), r.Caller, id))
		}),
		put("/v1/session/renew/", func(r *Request) error {
			id, err := r.Name("session")
			if err != nil {
				return err
			}
			renewed, err := sessions.Renew(r.Context(), r.Caller, id)
			if err != nil {
				return err
			}
			return r.JSON([]*model.Session{renewed})
		}),
		readRoute("/v1/session/info/", Filtered, func(r *Request) (ops.Read[[]*model.Session], error) {
			id, err := r.Name("session")
			return session.Info(id), err
		}),
		readRoute("/v1/session/node/", Filtered, func(r *Request) (ops.Read[[]*model.Session], error) {
			node, err := r.Name("node name")
			return session.OfNode(node), err
		}),
		readRoute("/v1/session/list", Filtered, func(*Request) (ops.Read[[]*model.Session], error) { return session.List(), nil }),
	}
}

type sessionBody struct {
	Name          string
	Node          string
	LockDelay     lockDelay
	Behavior      string
	TTL           string
	Checks        []string // the old name of NodeChecks
	NodeChecks    []string
	ServiceChecks []model.SessionCheck
}

func decodeSession(r *Request) (model.Session, error) {
	b := sessionBody{LockDelay: lockDelay(model.DefaultLockDelay)}
	var written *document.Node
	if err := cmp.Or(r.DecodeWith(document.Decoder{IgnoreUnknown: true}, &b), r.Decode(&written)); err != nil {
		return model.Session{}, err
	}
	s := model.Session{
		Name: b.Name, Node: b.Node, LockDelay: time.Duration(b.LockDelay), Behavior: b.Behavior, TTL: b.TTL,
		NodeChecks: []string{}, ServiceChecks: b.ServiceChecks,
	}
	// As in Consul, either key drops the default, even with null for a value.
	if written == nil || !slices.ContainsFunc(written.Fields, namesNodeChecks) {
		s.NodeChecks = []string{model.NodeAliveCheck}
	}
	for _, ids := range [][]string{b.NodeChecks, b.Checks} {
		s.NodeChecks = append(s.NodeChecks, ops.Keep(ids, func(id string) bool { return !slices.Contains(s.NodeChecks, id) })...)
	}
	return s, nil
}

func namesNodeChecks(field document.Field) bool {
	key := document.Fold(field.Key)
	return key == "checks" || key == "nodechecks"
}

// lockDelay is a duration for which, as in Consul, a number below 1000 means seconds.
type lockDelay time.Duration

func (d *lockDelay) UnmarshalJSON(data []byte) error {
	var seconds float64
	if json.Unmarshal(data, &seconds) == nil && seconds < 1000 {
		*d = lockDelay(seconds * float64(time.Second))
		return nil
	}
	return (*model.Duration)(d).UnmarshalJSON(data)
}
