package connect

import (
	"crypto/rand"
	"fmt"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/intention"
)

// policy is one version of the intentions that lead to a service. The zero policy denies.
type policy struct {
	service      string
	intentions   *intention.Set
	defaultAllow bool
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
		return p, meta, nil // a wildcard names every caller, so the default never decides
	}
	// The one header that consul/api reads gives the ACL policy, which default_intention_policy may overrule.
	check := &api.IntentionCheck{Source: stranger, Destination: name, SourceType: api.IntentionSourceConsul}
	p.defaultAllow, _, err = client.Connect().IntentionCheck(check, (&api.QueryOptions{}).WithContext(q.Context()))
	return p, meta, err
}

// authorize returns nil, or an ErrDenied that says what decided.
func (p policy) authorize(caller Identity) error {
	rule := p.intentions.Find(caller.Service, p.service)
	if rule.AllowsConnection(p.defaultAllow) {
		return nil
	}
	return fmt.Errorf("%q is %w: %s", caller.Service, ErrDenied, rule.Reason())
}
