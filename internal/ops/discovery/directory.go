package discovery

import (
	"context"
	"errors"
	"net/netip"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/ops/query"
	"github.com/legate-mesh/legate/internal/relay"
	"github.com/legate-mesh/legate/internal/state"
)

// Directory answers lookups for one of the agent's own tokens, from the state
// that the agent holds where it can.
type Directory struct {
	Source    state.Source
	Tokens    ops.Tokens
	Calls     *relay.Calls
	Node      string
	Token     func() string
	Freshness *Freshness
}

type leaderLookup struct {
	Lookup Lookup
	Token  string
}

var findOnLeader = relay.Call[leaderLookup, Found]{Name: "discovery.find", Repeatable: true}

// errNotHeld says that this agent lacks a prepared query, or its token.
var errNotHeld = errors.New("only a server can run this prepared query")

// HandleLookups makes a server answer for other agents whenever it leads.
func (d *Directory) HandleLookups() {
	findOnLeader.Handle(d.Calls, func(ctx context.Context, origin relay.Origin, request leaderLookup) (Found, error) {
		return d.findHere(ctx, ops.Caller{Token: request.Token, Node: origin.Name}, request.Lookup, Revision{})
	})
}

// Find answers l, or says that the answer is still that of known. If ctx has
// ended it does not wait, and fails unless the agent holds the answer.
func (d *Directory) Find(ctx context.Context, l Lookup, known Revision) (Found, error) {
	token := d.Token()
	if d.Freshness.suffices() {
		found, err := d.findHere(ctx, ops.Caller{Token: token, Node: d.Node}, l, known)
		if !errors.Is(err, errNotHeld) {
			return found, err
		}
	}
	if err := ctx.Err(); err != nil {
		return Found{}, err
	}
	return findOnLeader.Do(ctx, d.Calls, leaderLookup{Lookup: l, Token: token})
}

func (d *Directory) findHere(ctx context.Context, caller ops.Caller, l Lookup, known Revision) (found Found, err error) {
	if caller.Grant, err = d.Tokens.Resolve(ctx, caller.Token); err != nil {
		return found, err
	}
	if l.Kind == Query {
		return d.runQuery(ctx, caller, l)
	}
	topic, err := l.topic()
	if err != nil || !l.permitted(caller.Rights) {
		return found, err
	}
	view, err := d.Source.ViewOf(ctx, state.Want{Topic: topic, Token: caller.Token, Linger: model.CacheHoldTime})
	if err != nil {
		return found, err
	}
	// A redacted view also changes with the token's rules, and then keeps its index.
	if !view.Redacted() {
		if found.Revision = (Revision{Index: view.Index(topic), Rights: caller.Rights}); found.Revision == known {
			return found, nil
		}
	}
	l.fetch(view, caller.Rights, &found)
	return found, nil
}

func (l Lookup) topic() (state.Topic, error) {
	switch l.Kind {
	case Node:
		return state.NodeTopic(l.Name), nil
	case Service:
		return state.ServiceTopic(l.Name), nil
	case Mesh:
		return state.MeshServiceTopic(l.Name), nil
	case Ingress:
		return state.IngressTopic(l.Name), nil
	case VirtualIP:
		return state.VirtualIPTopic(l.Name), nil
	case Address:
		ip, err := netip.ParseAddr(l.Name)
		return state.AddressTopic(ip), err
	default:
		return state.Topic{}, model.Invalid("unknown kind of lookup %.40q", l.Kind)
	}
}

// permitted covers the lookups that tell of a service through other things
// than its own instances. The rest are only filtered.
func (l Lookup) permitted(rights *acl.Authorizer) bool {
	return l.Kind != Mesh && l.Kind != Ingress && l.Kind != VirtualIP || rights.Allows(acl.Service.Read(l.Name))
}

func (l Lookup) fetch(view *state.View, rights *acl.Authorizer, found *Found) {
	var all []model.Instance
	switch l.Kind {
	case Node:
		if node := view.Node(l.Name); node != nil {
			all = []model.Instance{{Node: node}}
		}
		found.HasChildren = view.HasNodesBelow(l.Name) && rights.Allows(acl.Node.ReadAll())
	case Service:
		all = view.Instances(l.Name)
	case Mesh:
		all = view.MeshInstances(l.Name)
	case Ingress:
		all = view.IngressInstances(l.Name)
	case VirtualIP:
		found.IP, _ = view.VirtualIP(l.Name)
	case Address:
		all = view.AtAddress(netip.MustParseAddr(l.Name)) // topic has parsed it
	case Query:
	}
	found.Instances = ops.Keep(all, func(i model.Instance) bool {
		return rights.Allows(acl.Node.Read(i.Node.Node)) && (i.Service == nil || rights.Allows(acl.Service.Read(i.Service.Service)))
	})
}

func (d *Directory) runQuery(ctx context.Context, caller ops.Caller, l Lookup) (Found, error) {
	view, err := d.Source.ViewOf(ctx, state.Want{Topic: state.QueriesTopic, Token: caller.Token, Linger: model.CacheHoldTime})
	if err != nil {
		return Found{}, err
	}
	if view.Redacted() {
		return Found{}, errNotHeld
	}
	q, err := query.Resolve(view, l.Name)
	if err != nil {
		return Found{}, nil //nolint:nilerr // each of its errors means that nothing has this name
	}
	if q.Token == model.HiddenQueryToken {
		return Found{}, errNotHeld
	}
	runner := query.Runner{Source: d.Source, Tokens: d.Tokens}
	result, err := runner.Run(ctx, caller, q, query.Options{Client: l.Client, Linger: model.CacheHoldTime})
	found := Found{Instances: result.Instances, Service: q.Service.Service}
	if ttl, ok := q.TTL(); ok {
		found.TTL = &ttl
	}
	return found, err
}
