package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"
	"golang.org/x/sync/errgroup"

	"github.com/legate-mesh/legate/e2e/harness"
)

// aclWorkload lives a task's life as a scheduler would have it: its token goes
// first, while it still watches, and the scheduler then deregisters it.
func aclWorkload(ctx context.Context, agent *harness.Agent, scheduler *api.Client, n int) error {
	name := fmt.Sprintf("task-%d", n)
	token, _, err := scheduler.ACL().TokenCreate(&api.ACLToken{ServiceIdentities: []*api.ACLServiceIdentity{{ServiceName: name}}}, nil)
	if err != nil {
		return err
	}
	as := (&api.QueryOptions{Token: token.SecretID}).WithContext(ctx)
	registration := &api.AgentServiceRegistration{Name: name, Port: 1, Connect: &api.AgentServiceConnect{
		// A TTL check stands in for the sidecar's own, which would dial a port that is not ours.
		SidecarService: &api.AgentServiceRegistration{Port: 2, Check: &api.AgentServiceCheck{TTL: "1m", Status: api.HealthPassing}},
	}}
	if err := scheduler.Agent().ServiceRegisterOpts(registration, api.ServiceRegisterOpts{Token: token.SecretID}); err != nil {
		return err
	}
	leaf, _, err := scheduler.Agent().ConnectCALeaf(name, as)
	if err != nil {
		return err
	}
	verdict, err := agent.Try(ctx, "POST", "/v1/agent/connect/authorize",
		fmt.Sprintf(`{"Target":%q,"ClientCertURI":%q}`, name, leaf.ServiceURI), aclHeader(token))
	if err != nil {
		return err
	}
	if err := verdict.Is(200, `"Authorized":false`); err != nil {
		return err
	}
	instances, meta, err := scheduler.Health().Connect(name, "", false, as)
	if err != nil || len(instances) != 1 {
		return fmt.Errorf("%d instances of %s: %w", len(instances), name, err)
	}

	watched := make(chan error, 1)
	go func() {
		as.WaitIndex = meta.LastIndex
		_, _, err := scheduler.Health().Connect(name, "", false, as)
		watched <- err
	}()
	_, err = scheduler.ACL().TokenDelete(token.AccessorID, nil)
	if refusal, ok := errors.AsType[api.StatusError](<-watched); err != nil || !ok || refusal.Code != 403 {
		return fmt.Errorf("the watch of %s ended with status %d: %w", name, refusal.Code, err)
	}
	return scheduler.Agent().ServiceDeregister(name)
}

func TestACLWorkloadsLeaveNoGhosts(t *testing.T) {
	t.Parallel()
	const workloads, atOnce = 1000, 32
	cluster, client := aclCluster(t, 3, "")
	scheduler := client.API()
	type load struct{ goroutines, subscriptions, tokens float64 }
	measure := func(a *harness.Agent) load {
		return load{float64(a.Goroutines()), aclMetric(t, a, "watch_subscriptions"), aclMetric(t, a, "acl_tokens_followed")}
	}
	before := make(map[*harness.Agent]load)
	for _, agent := range cluster.Agents() {
		before[agent] = measure(agent)
	}

	running, ctx := errgroup.WithContext(t.Context())
	running.SetLimit(atOnce)
	for n := 0; n < workloads && ctx.Err() == nil; n++ {
		running.Go(func() error { return aclWorkload(ctx, client, scheduler, n) })
	}
	harness.Check(t, running.Wait())

	deadTokensSeen := func() (total float64) {
		for _, server := range cluster.Servers {
			total += aclMetric(t, server, "acl_tokens_unknown")
		}
		return total
	}
	seen, leader := deadTokensSeen(), cluster.Leader()
	for _, action := range []string{"allow", "deny"} {
		leader.Put("/v1/connect/intentions/exact?source=*&destination=*", `{"Action":"`+action+`"}`).Want(200)
	}
	leader.CLI("connect", "ca", "rotate").OK()

	// Idle connections come and go, and an agent's watch of its own node may
	// start late or move to another server. A leak would be a hundred times this.
	slack := load{goroutines: 10, subscriptions: 3}
	for _, agent := range cluster.Agents() {
		harness.Within(t, time.Minute, agent.Name+" is as it began", func() error {
			was, now := before[agent], measure(agent)
			if now.goroutines > was.goroutines+slack.goroutines || now.subscriptions > was.subscriptions+slack.subscriptions || now.tokens > was.tokens {
				time.Sleep(time.Second) // measuring is not free
				return fmt.Errorf("%+v, from %+v", now, was)
			}
			return nil
		})
		if log := agent.WholeLog(); strings.Contains(log, "ACL not found") || strings.Contains(log, "[ERROR]") {
			t.Errorf("%s logged an error", agent.Name)
		}
	}
	if now := deadTokensSeen(); now != seen {
		t.Errorf("%v requests carried a dead token after the workloads had gone", now-seen)
	}
	aclWantText(t, leader.Get("/v1/catalog/services").Want(200).Body+leader.Get("/v1/acl/tokens").Want(200).Body, "!task-")
}
