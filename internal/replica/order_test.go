package replica

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/agenttoken"
	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/datadir"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/ops/token"
	"github.com/legate-mesh/legate/internal/state"
	"github.com/legate-mesh/legate/internal/state/statetest"
	"github.com/legate-mesh/legate/internal/watch"
)

// watchWeb keeps the number of web's instances, and whether the token may write
// "marker", in seen. It blocks on each answer's index, as any client does.
func watchWeb(ctx context.Context, reader *ops.Reader, secret string, seen *watch.Value[string]) {
	query := ops.Query{Key: "web", Token: secret, Wait: time.Hour, Read: ops.Read[[]byte]{
		Topic: web,
		Fetch: func(view *state.View, rights *ops.Rights) ([]byte, error) {
			return fmt.Append(nil, len(view.Instances("web")), rights.Allows(acl.Service.Write("marker"))), nil
		},
	}}
	for {
		reply, err := reader.Reply(ctx, &query)
		if err != nil {
			seen.Set(err.Error())
			return
		}
		seen.Set(string(reply.Body))
		query.After = reply.Index
	}
}

// An answer's index is the higher of its data's and its token's. So if the later
// change arrived first, the earlier one would raise no index and wake nobody.
func TestAWatcherEndsWithTheNewestRulesAndDataInEitherOrder(t *testing.T) {
	for name, relink := range map[string]bool{"on one link": false, "on a new link": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := newPair(t, "agent")
				unlink := p.link(p.log, nil)
				defer func() { unlink() }()
				own, err := agenttoken.Open(config.ACL{}, datadir.Ephemeral())
				if err != nil {
					t.Fatal(err)
				}
				resolver := token.NewClientResolver(p.Replica, p.tracker, acl.NewCompiler("dc1", false), own)
				defer resolver.Close()
				reader := ops.NewReader(p.Replica, resolver)

				var watchers sync.WaitGroup
				defer watchers.Wait()
				ctx, stop := context.WithCancel(t.Context())
				defer stop()
				var tokens [2]model.Token
				var seen [2]watch.Value[string]
				for i := range tokens {
					tokens[i] = model.Token{AccessorID: model.NewID(), SecretID: model.NewID()}
					p.log.Must(&state.CreateToken{Token: new(tokens[i])})
					secret := tokens[i].SecretID
					watchers.Go(func() { watchWeb(ctx, reader, secret, &seen[i]) })
				}
				synctest.Wait()

				for round := range 200 {
					marked := round%2 == 0
					for i := range tokens {
						tokens[i].ServiceIdentities = []model.ServiceIdentity{{ServiceName: map[bool]string{true: "marker", false: "other"}[marked]}}
					}
					if relink {
						unlink()
					}
					// The data changes after one token's rules, and before the other's.
					p.log.Must(&state.UpdateToken{Token: new(tokens[0])}, statetest.Register(fmt.Sprint("more", round), "web", 1), &state.UpdateToken{Token: new(tokens[1])})
					if relink {
						unlink = p.link(p.log, nil)
					}
					synctest.Wait()
					for i := range seen {
						if got, _ := seen[i].Get(); got != fmt.Sprint(round+3, marked) {
							t.Fatalf("round %d: the watcher with token %d is left with %q, want %q", round, i, got, fmt.Sprint(round+3, marked))
						}
					}
				}
			})
		})
	}
}
