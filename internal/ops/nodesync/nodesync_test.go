package nodesync

import (
	"context"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/state"
	"github.com/legate-mesh/legate/internal/state/statetest"
)

// cluster is a log of one server, whose tokens each write the service that they are named after.
type cluster struct {
	*statetest.Log
	// overtake, if set, reaches the log just before the next command.
	overtake state.Command
}

func (c *cluster) Apply(ctx context.Context, cmd state.Command) (state.Outcome, error) {
	if first := c.overtake; first != nil {
		c.overtake = nil
		c.Must(first)
	}
	return c.Log.Apply(ctx, cmd)
}

func (c *cluster) View() *state.View { return c.Store.View() }

func (*cluster) Keep(string, time.Duration) {}

func (*cluster) Follow(ctx context.Context, secret string) (ops.TokenFeed, error) {
	return ops.Unchecked.Follow(ctx, secret)
}

func (*cluster) Resolve(_ context.Context, secret string) (ops.Grant, error) {
	if secret == "deleted" {
		return ops.Grant{}, model.Denied("ACL not found")
	}
	return ops.Grant{Rights: acl.Compile(false, []acl.Rule{{Resource: acl.Service, Name: secret, Level: acl.Write}}).For("accessor")}, nil
}

func proxyFor(destination string) *model.Service {
	s := &model.Service{ID: "p", Service: "proxy", Kind: api.ServiceKindConnectProxy, Port: 1, Proxy: model.Proxy{DestinationServiceName: destination}}
	s.Normalize()
	return s
}

// newServer returns a leader whose catalog has a proxy for web on n1.
func newServer(t *testing.T) (*Server, *cluster) {
	c := &cluster{Log: statetest.NewLog()}
	if _, err := c.Apply(t.Context(), &state.Register{Node: &model.Node{Node: "n1"}, Services: []*model.Service{proxyFor("web")}}); err != nil {
		t.Fatal(err)
	}
	return &Server{Store: c.Store, Log: c, Tokens: c}, c
}

func TestOnlyATokenChangesAnIdentity(t *testing.T) {
	moved := proxyFor("web")
	moved.Port = 2
	for name, c := range map[string]struct {
		update   model.ServiceUpdate
		overtake state.Command
		want     string
	}{
		"an update needs none":      {update: model.ServiceUpdate{Service: moved}, want: "written"},
		"or looks at a dead one":    {update: model.ServiceUpdate{Service: moved, Claim: true, Token: "deleted"}, want: "written"},
		"a new service":             {update: model.ServiceUpdate{Service: &model.Service{Service: "db"}}, want: "unclaimed"},
		"a new name":                {update: model.ServiceUpdate{Service: &model.Service{ID: "p", Service: "db"}}, want: "unclaimed"},
		"a new kind":                {update: model.ServiceUpdate{Service: &model.Service{ID: "p", Service: "proxy"}}, want: "unclaimed"},
		"a new destination":         {update: model.ServiceUpdate{Service: proxyFor("db")}, want: "unclaimed"},
		"removed on the way":        {update: model.ServiceUpdate{Service: moved}, overtake: &state.Deregister{Node: "n1", ServiceID: "p"}, want: "unclaimed"},
		"the right token":           {update: model.ServiceUpdate{Service: &model.Service{Service: "db"}, Claim: true, Token: "db"}, want: "written"},
		"another service's token":   {update: model.ServiceUpdate{Service: &model.Service{Service: "db"}, Claim: true, Token: "web"}, want: "denied"},
		"no right to a destination": {update: model.ServiceUpdate{Service: proxyFor("db"), Claim: true, Token: "proxy"}, want: "denied"},
		"a dead token":              {update: model.ServiceUpdate{Service: &model.Service{Service: "db"}, Claim: true, Token: "deleted"}, want: "unknown"},
	} {
		server, cluster := newServer(t)
		cluster.overtake = c.overtake
		response, err := server.Sync(t.Context(), "n1", model.SyncRequest{Services: []model.ServiceUpdate{c.update}, Checks: []*model.Check{{Node: "n2", CheckID: "disk"}}})
		got := "written"
		switch {
		case len(response.Unclaimed) > 0:
			got = "unclaimed"
		case len(response.Refused) > 0 && response.Refused[0].UnknownToken:
			got = "unknown"
		case len(response.Refused) > 0:
			got = "denied"
		}
		stored := cluster.View().Service("n1", c.update.Service.ID)
		if written := stored != nil && stored.SameAs(c.update.Service); err != nil || got != c.want || written != (c.want == "written") {
			t.Errorf("%s: got %s (%v) and stored %+v, want %s", name, got, err, stored, c.want)
		}
		if cluster.View().Check("n1", "disk") == nil {
			t.Errorf("%s: the rest of the request was not applied to the caller's own node", name)
		}
	}
}

func TestWrongRequestsChangeNothing(t *testing.T) {
	for name, c := range map[string]struct {
		request model.SyncRequest
		want    model.ErrorKind
	}{
		"writing its liveness":   {model.SyncRequest{Checks: []*model.Check{{CheckID: model.NodeAliveCheck, Status: model.Passing}}}, model.KindDenied},
		"removing its liveness":  {model.SyncRequest{RemoveChecks: []string{model.NodeAliveCheck}}, model.KindDenied},
		"posing as a server":     {model.SyncRequest{Services: []model.ServiceUpdate{{Service: &model.Service{Service: "consul"}, Claim: true, Token: "consul"}}}, model.KindDenied},
		"removing a server":      {model.SyncRequest{RemoveServices: []string{model.ServerService}}, model.KindDenied},
		"a service that is none": {model.SyncRequest{Services: []model.ServiceUpdate{{}}}, model.KindInvalid},
		"a check that is none":   {model.SyncRequest{Checks: []*model.Check{nil}}, model.KindInvalid},
		"a bad port":             {model.SyncRequest{Services: []model.ServiceUpdate{{Service: &model.Service{Service: "db", Port: -1}}}}, model.KindInvalid},
		"a bad status":           {model.SyncRequest{Checks: []*model.Check{{CheckID: "c", Status: "fine"}}}, model.KindInvalid},
	} {
		server, cluster := newServer(t)
		before := cluster.View()
		c.request.RemoveServices = append(c.request.RemoveServices, "p")
		if _, err := server.Sync(t.Context(), "n1", c.request); model.KindOf(err) != c.want || cluster.View() != before {
			t.Errorf("%s: got %v; the state changed: %t", name, err, cluster.View() != before)
		}
	}
}

func TestOwnSyncIsNoDrift(t *testing.T) {
	server, cluster := newServer(t)
	drift := func() uint64 { return cluster.View().Index(state.DriftTopic("n1")) }
	before := drift()
	if _, err := server.Sync(t.Context(), "n1", model.SyncRequest{Checks: []*model.Check{{CheckID: "c"}}, RemoveServices: []string{"p"}}); err != nil || drift() != before {
		t.Errorf("after its own sync (%v) the node's drift index went from %d to %d", err, before, drift())
	}
	if _, err := cluster.Apply(t.Context(), &state.Deregister{Node: "n1", CheckID: "c"}); err != nil || drift() == before {
		t.Errorf("another's change (%v) left the drift index at %d", err, before)
	}
	if _, err := server.Sync(t.Context(), "n2", model.SyncRequest{}); !model.IsPassing(err) {
		t.Errorf("a node that is not listed yet got %v, want a passing error", err)
	}
}
