package connect

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/apiclient"
	"github.com/legate-mesh/legate/internal/intention"
)

// policy is one version of the intentions that lead to a service. The zero policy denies.
type policy struct {
	service      string
	intentions   *intention.Set
	defaultAllow bool
	// refusal is why the agent no longer shows the intentions, which are then unknown.
	refusal error
}

// fetchPolicy reads the intentions, and learns what happens to a caller that none names.
func fetchPolicy(client *api.Client, service string, q *api.QueryOptions) (policy, *api.QueryMeta, error) {
	// With the namespace spelled out, a slash in the service's name is not taken for one.
	const namespace = api.IntentionDefaultNamespace + "/"
	name := namespace + service
	matches, meta, err := client.Connect().IntentionMatch(&api.IntentionMatch{By: api.IntentionMatchDestination, Names: []string{name}}, q)
	if err != nil {
		return policy{}, nil, err
	}
	p := policy{service: service, intentions: intention.NewSet(matches[name])}
	stranger := "stranger-" + rand.Text()
	if p.intentions.Find(stranger, service) != nil {
		// A wildcard names every caller, so the default decides only requests that match no permission.
		if slices.ContainsFunc(matches[name], func(i *api.Intention) bool { return len(i.Permissions) > 0 }) {
			p.defaultAllow, err = fetchDefault(q.Context(), client)
		}
		return p, meta, err
	}
	// The one header that consul/api reads gives the ACL policy, which default_intention_policy may overrule.
	check := &api.IntentionCheck{Source: stranger, Destination: name, SourceType: api.IntentionSourceConsul}
	p.defaultAllow, _, err = client.Connect().IntentionCheck(check, (&api.QueryOptions{}).WithContext(q.Context()))
	return p, meta, err
}

// fetchDefault takes deny from Consul, which has no such route.
func fetchDefault(ctx context.Context, client *api.Client) (allow bool, err error) {
	var verdict struct{ Allowed bool }
	_, err = client.Raw().Query("/v1/agent/connect/default-intention", &verdict, (&api.QueryOptions{}).WithContext(ctx))
	if apiclient.Status(err) == http.StatusNotFound {
		return false, nil
	}
	return verdict.Allowed, err
}

// authorize returns nil, or an ErrDenied that says what decided.
func (p policy) authorize(caller Identity) error {
	rule := p.intentions.Find(caller.Service, p.service)
	if rule.AllowsConnection(p.defaultAllow) {
		return nil
	}
	return p.denial(caller, rule)
}

// authorizeRequest is authorize for one request. It returns the path to pass on.
func (p policy) authorizeRequest(caller Identity, request intention.Request) (path string, err error) {
	rule := p.intentions.Find(caller.Service, p.service)
	if !rule.PerRequest() {
		return request.Path, p.authorize(caller)
	}
	if !rule.AllowsEveryReading(request, p.defaultAllow) {
		return "", p.denial(caller, rule)
	}
	return intention.NormalizePath(request.Path), nil
}

func (p policy) denial(caller Identity, rule *intention.Rule) error {
	if p.refusal != nil {
		return fmt.Errorf("%q is %w, which the token may no longer read: %w", caller.Service, ErrDenied, p.refusal)
	}
	return fmt.Errorf("%q is %w: %s", caller.Service, ErrDenied, rule.Reason())
}
