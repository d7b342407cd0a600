package replica

import (
	"fmt"
	"sync/atomic"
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
)

func TestADeletedTokenSeesNoLaterData(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, "agent")
		defer p.link(p.log, nil)()
		own, err := agenttoken.Open(config.ACL{}, datadir.Ephemeral())
		if err != nil {
			t.Fatal(err)
		}
		resolver := token.NewClientResolver(p.Replica, p.tracker, acl.NewCompiler("dc1", false), own)
		defer resolver.Close()
		reader := ops.NewReader(p.Replica, resolver)
		var leaks atomic.Int32
		for round := range 200 {
			tok := model.Token{AccessorID: model.NewID(), SecretID: model.NewID()}
			p.log.Must(&state.CreateToken{Token: new(tok)})
			q := ops.Query{Key: "web", Token: tok.SecretID, Wait: time.Hour, Read: ops.Read[[]byte]{Topic: web,
				Fetch: func(v *state.View, _ *ops.Rights) ([]byte, error) {
					return fmt.Append(nil, len(v.Instances("web"))), nil
				}}}
			first, err := reader.Reply(t.Context(), &q)
			if err != nil {
				t.Fatal(err)
			}
			q.After = first.Index
			go func() {
				if r, err := reader.Reply(t.Context(), &q); err == nil && string(r.Body) != string(first.Body) {
					leaks.Add(1)
				}
			}()
			synctest.Wait()
			p.log.Must(&state.DeleteToken{Accessor: tok.AccessorID}, statetest.Register(fmt.Sprint("more", round), "web", 1))
			synctest.Wait()
		}
		if leaks.Load() > 0 {
			t.Errorf("%d of 200 deleted tokens were given data from after their deletion", leaks.Load())
		}
	})
}
