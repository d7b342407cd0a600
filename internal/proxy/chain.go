package proxy

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"sync"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/apiclient"
	"github.com/legate-mesh/legate/internal/chain"
	"github.com/legate-mesh/legate/internal/watch"
)

// fetchChain returns a service's chain for a caller that speaks protocol to it, or with "" what it declares.
func fetchChain(client *api.Client, service, protocol string, q *api.QueryOptions) (*chain.Chain, *api.QueryMeta, error) {
	answer := struct{ Chain *chain.Chain }{new(chain.Chain)}
	if protocol == "" || chain.IsHTTP(protocol) {
		// The client's own type would drop the splits' header changes and the resolvers' request timeouts.
		meta, err := client.Raw().Query("/v1/discovery-chain/"+service, &answer, q)
		return cmp.Or(answer.Chain, new(chain.Chain)), meta, err
	}
	typed, meta, err := client.DiscoveryChain().Get(service, &api.DiscoveryChainOptions{OverrideProtocol: chain.TCP}, q)
	if err != nil {
		return nil, nil, err
	}
	encoded, err := json.Marshal(typed.Chain)
	if err != nil {
		return nil, nil, err
	}
	return answer.Chain, meta, json.Unmarshal(encoded, answer.Chain)
}

// followProtocol keeps in config the protocol that the service's entries declare,
// for a proxy that has no registration to tell it. Until the agent says, it is TCP.
func followProtocol(ctx context.Context, client *api.Client, config *watch.Value[Config], log *slog.Logger) (stop func()) {
	next, _ := config.Get()
	w := apiclient.Watch[*chain.Chain]{
		What: "protocol of " + next.Service,
		Log:  log,
		Fetch: func(q *api.QueryOptions) (*chain.Chain, *api.QueryMeta, error) {
			return fetchChain(client, next.Service, "", q)
		},
		Publish: func(own *chain.Chain) {
			next.Inbound.Protocol = own.Protocol
			config.Set(next)
		},
	}
	_ = w.First(ctx) // Follow tries again, and logs
	ctx, cancel := context.WithCancel(ctx)
	var following sync.WaitGroup
	following.Go(func() { _ = w.Follow(ctx) })
	return func() {
		cancel()
		following.Wait()
	}
}
