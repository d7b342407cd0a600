package routing

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/balance"
	"github.com/legate-mesh/legate/internal/chain"
)

// A Resolver says which instances to use, and how to choose among them.
type Resolver struct {
	// Targets has the usual one first, and then those to fail over to.
	Targets        []*chain.Target
	ConnectTimeout time.Duration

	requestTimeout time.Duration
	choice         balance.Choice
	hashes         []api.HashPolicy
}

var policies = map[string]balance.Policy{
	"random": balance.Random, "least_request": balance.LeastActive, "ring_hash": balance.Hashed, "maglev": balance.Hashed,
}

func newResolver(c *chain.Chain, key string) (*Resolver, error) {
	node := c.Nodes[key]
	if node == nil || node.Resolver == nil {
		return nil, fmt.Errorf("it has no resolver %q", key)
	}
	r := &Resolver{
		ConnectTimeout: cmp.Or(time.Duration(node.Resolver.ConnectTimeout), chain.DefaultConnectTimeout),
		requestTimeout: time.Duration(node.Resolver.RequestTimeout),
	}
	ids := []string{node.Resolver.Target}
	if failover := node.Resolver.Failover; failover != nil {
		ids = append(ids, failover.Targets...)
	}
	for _, id := range ids {
		if c.Targets[id] == nil {
			return nil, fmt.Errorf("it has no target %q", id)
		}
		r.Targets = append(r.Targets, c.Targets[id])
	}
	if balancer := node.LoadBalancer; balancer != nil {
		r.choice.Policy, r.hashes = policies[balancer.Policy], balancer.HashPolicies
		if balancer.LeastRequestConfig != nil {
			r.choice.Draws = int(balancer.LeastRequestConfig.ChoiceCount)
		}
	}
	return r, nil
}

// ForConnection says how to pick an instance for a TCP connection from an address.
func (r *Resolver) ForConnection(from net.Addr) balance.Choice {
	return r.hashedBy(func(policy *api.HashPolicy) string {
		if policy.SourceIP {
			return hostOf(from.String())
		}
		return ""
	})
}

// ForRequest says how to pick an instance for a request. The answer must set the cookies that it returns.
func (r *Resolver) ForRequest(request *http.Request) (choice balance.Choice, cookies []*http.Cookie) {
	choice = r.hashedBy(func(policy *api.HashPolicy) string {
		switch policy.Field {
		case "header":
			value, _ := headerOf(request, http.CanonicalHeaderKey(policy.FieldValue))
			return value
		case "query_parameter":
			value, _ := queryParameter(request.URL.RawQuery, policy.FieldValue)
			return value
		case "cookie":
			cookie, err := request.Cookie(policy.FieldValue)
			if err != nil {
				if cookie = newCookie(policy); cookie == nil {
					return ""
				}
				cookies = append(cookies, cookie)
			}
			return cookie.Value
		default:
			return hostOf(request.RemoteAddr)
		}
	})
	return choice, cookies
}

// hashedBy draws at random where no hash policy finds a value.
func (r *Resolver) hashedBy(valueOf func(*api.HashPolicy) string) balance.Choice {
	if r.choice.Policy != balance.Hashed {
		return r.choice
	}
	choice := balance.Choice{Policy: balance.Random}
	for i := range r.hashes {
		if value := valueOf(&r.hashes[i]); value != "" {
			choice = balance.Choice{Policy: balance.Hashed, Hash: balance.Hash(choice.Hash, value)}
			if r.hashes[i].Terminal {
				break
			}
		}
	}
	return choice
}

// newCookie returns nil for a policy that only reads a cookie of the application's.
func newCookie(policy *api.HashPolicy) *http.Cookie {
	config := policy.CookieConfig
	if config == nil || !config.Session && config.TTL == 0 {
		return nil
	}
	return &http.Cookie{Name: policy.FieldValue, Value: rand.Text(), Path: config.Path, MaxAge: int(config.TTL.Seconds()), HttpOnly: true}
}

func hostOf(address string) string {
	host, _, _ := net.SplitHostPort(address)
	return host
}
