package replica

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/link"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/relay"
	"github.com/legate-mesh/legate/internal/state"
	"github.com/legate-mesh/legate/internal/state/statetest"
	"github.com/legate-mesh/legate/internal/watch"
)

// pair is a client's Replica, and a server to link it to.
type pair struct {
	*Replica
	t          *testing.T
	log        *statetest.Log
	tracker    *relay.Tracker
	agentToken watch.Value[string]
	rewound    int
	links      int
}

var testRights = map[string][]acl.Rule{
	"agent": {{Resource: acl.Node, Name: "me", Level: acl.Write}, {Resource: acl.Service, Prefix: true, Level: acl.Read}},
	"n1":    {{Resource: acl.Node, Name: "n1", Level: acl.Read}, {Resource: acl.Service, Name: "web", Level: acl.Read}},
	"":      nil,
}

func newPair(t *testing.T, agentToken string) *pair {
	p := &pair{t: t, log: statetest.NewLog(), tracker: relay.NewTracker(false, time.Second)}
	p.log.Must(statetest.Register("n1", "web", 1), statetest.Register("n2", "web", 1))
	p.agentToken.Set(agentToken)
	p.Replica = New(Config{Relay: relay.New(relay.Origin{Name: "me"}, p.tracker, nil), AgentToken: p.agentToken.Get, Rewound: func() { p.rewound++ }})
	t.Cleanup(p.Close)
	return p
}

// link connects the replica to log's store, on a server whose catching up ends with leaderErr.
func (p *pair) link(log *statetest.Log, leaderErr error) (unlink func()) {
	publisher := NewPublisher(log.Store, func(context.Context) error { return leaderErr }, func(_ context.Context, secret string) (*acl.Authorizer, error) {
		rules, ok := testRights[secret]
		if !ok {
			return nil, model.Denied("ACL not found")
		}
		return acl.Compile(false, rules).For(secret), nil
	})
	ctx, cancel := context.WithCancel(p.t.Context())
	near, far := net.Pipe()
	var running sync.WaitGroup
	running.Go(func() { publisher.Serve(ctx, relay.Origin{Name: "me"}, far) })
	running.Go(func() { _ = p.exchange(ctx, near) })
	p.links++
	p.tracker.SetNext(fmt.Sprint(p.links), false)
	synctest.Wait()
	return func() {
		p.tracker.SetNext("", false)
		cancel()
		running.Wait()
		if left := log.Store.Subscriptions(); left != 0 {
			p.t.Errorf("the server still follows %d topics for a node that has gone", left)
		}
	}
}

var web = state.ServiceTopic("web")

func (p *pair) follow(token string) state.Feed {
	p.t.Helper()
	feed, err := p.Follow(p.t.Context(), state.Want{Topic: web, Token: token})
	if err != nil {
		p.t.Fatal(err)
	}
	return feed
}

func (p *pair) wantInstances(feed state.Feed, want int) {
	p.t.Helper()
	feed.Current() // a watcher that was woken looks, and waits again
	synctest.Wait()
	if view, _ := feed.Current(); len(view.Instances("web")) != want {
		p.t.Fatalf("the replica has %d instances, want %d", len(view.Instances("web")), want)
	}
}

func TestChangesArePushedForAsLongAsSomebodyHoldsTheTopic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, "agent")
		defer p.link(p.log, nil)()
		idle := p.log.Store.Subscriptions()
		first, second := p.follow("a"), p.follow("b")
		p.log.Must(statetest.Register("n3", "web", 1))
		p.wantInstances(first, 3)
		p.wantInstances(second, 3)
		if p.Subscriptions() != 1 {
			t.Errorf("two tokens made %d subscriptions, want 1", p.Subscriptions())
		}
		first.Release()
		second.Release()
		time.Sleep(30 * time.Second)
		if p.Subscriptions() != 0 || p.log.Store.Subscriptions() != idle {
			t.Errorf("%d subscriptions are left on the client and %d on the server", p.Subscriptions(), p.log.Store.Subscriptions()-idle)
		}
	})
}

func TestWithoutALinkWhatIsHeldStaysAndTheRestIsUnknown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, "agent")
		unlink := p.link(p.log, nil)
		p.follow("").Release()
		unlink()
		p.log.Must(statetest.Register("n3", "web", 1))
		time.Sleep(time.Hour)
		feed := p.follow("")
		defer feed.Release()
		p.wantInstances(feed, 2)
		if _, err := p.ViewOf(t.Context(), state.Want{Topic: state.ServiceTopic("db")}); !errors.Is(err, model.ErrNoServers) {
			t.Errorf("a topic that is not held: %v, want %v", err, model.ErrNoServers)
		}
		defer p.link(p.log, nil)()
		p.wantInstances(feed, 3)
	})
}

func TestOnlyTheLeadersWordTakesAReplicaBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, "agent")
		unlink := p.link(p.log, nil)
		feed := p.follow("")
		defer feed.Release()
		unlink()
		behind := statetest.NewLog()
		behind.Must(statetest.Register("n1", "web", 1))
		unlink = p.link(behind, model.ErrNoLeader)
		p.wantInstances(feed, 2)
		unlink()
		defer p.link(behind, nil)()
		p.wantInstances(feed, 1)
		if p.rewound != 1 {
			t.Errorf("told of %d rewinds, want 1", p.rewound)
		}
	})
}

func TestANodeWithoutRightsGetsOnlyWhatEachCallerMaySee(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, "agent")
		defer p.link(p.log, nil)()
		feed := p.follow("n1")
		defer feed.Release()
		p.wantInstances(feed, 2)

		p.agentToken.Set("deleted")
		synctest.Wait()
		p.wantInstances(feed, 1)
		anonymous := p.follow("")
		defer anonymous.Release()
		p.wantInstances(anonymous, 0)
		if _, err := p.ViewOf(t.Context(), state.Want{Topic: web, Token: "deleted"}); model.KindOf(err) != model.KindDenied || p.Whole() {
			t.Errorf("with a dead token: %v, and whole = %v", err, p.Whole())
		}

		// A node that asks for the whole topic all the same is sent nothing.
		p.standing.Set(holdsWhole)
		if _, err := p.ViewOf(t.Context(), state.Want{Topic: state.NodeTopic("n2")}); err == nil {
			t.Error("the server sent a whole topic to a node that may not hold it")
		}
	})
}

func TestWhatANodeNeverGets(t *testing.T) {
	for name, want := range map[string]state.Want{
		"a key":                       {Topic: state.KeyTopic("k")},
		"the list of tokens":          {Topic: state.TokensTopic},
		"the CA's key":                {Topic: state.CATopic},
		"a token by its digest alone": {Topic: tokenTopic("secret"), Token: "another"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := newPair(t, "agent")
				defer p.link(p.log, nil)()
				if _, err := p.ViewOf(t.Context(), want); err == nil || model.IsPassing(err) {
					t.Errorf("error = %v, want a refusal", err)
				}
			})
		})
	}
}

func TestAnUnknownTokenIsNotRefusedWithoutALeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, "agent")
		defer p.link(p.log, model.ErrNoLeader)()
		p.follow("").Release()
		if _, err := p.ViewOf(t.Context(), state.Want{Topic: tokenTopic("new"), Token: "new"}); !model.IsPassing(err) {
			t.Errorf("error = %v, want a passing one", err)
		}
	})
}

// Otherwise an answer would get the token's new index with the old data.
func TestATokenNeverArrivesBeforeOlderChangesToTheData(t *testing.T) {
	for name, relink := range map[string]bool{"on one link": false, "on a new link": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := newPair(t, "agent")
				unlink := p.link(p.log, nil)
				defer func() { unlink() }()
				token := model.Token{AccessorID: model.NewID(), SecretID: "secret"}
				p.log.Must(&state.CreateToken{Token: new(token)})
				rules, err := p.Follow(t.Context(), state.Want{Topic: tokenTopic("secret"), Token: "secret"})
				if err != nil {
					t.Fatal(err)
				}
				defer rules.Release()
				feed := p.follow("secret")
				defer feed.Release()
				for round := range 50 {
					_, changed := rules.Current()
					seen := make(chan int)
					go func() {
						<-changed
						view, _ := feed.Current()
						seen <- len(view.Instances("web"))
					}()
					if relink {
						unlink()
					}
					token.ServiceIdentities = []model.ServiceIdentity{{ServiceName: fmt.Sprint("s", round)}}
					p.log.Must(statetest.Register(fmt.Sprint("more", round), "web", 1), &state.UpdateToken{Token: new(token)})
					if relink {
						unlink = p.link(p.log, nil)
					}
					if got := <-seen; got != round+3 {
						t.Fatalf("round %d: the token came with %d instances, want %d", round, got, round+3)
					}
				}
			})
		})
	}
}

// failing is a stream that reads as err once the other end has closed it.
type failing struct {
	net.Conn
	err error
}

func (f failing) Read(p []byte) (int, error) {
	n, err := f.Conn.Read(p)
	if err != nil {
		err = f.err
	}
	return n, err
}

func TestALostLinkIsNotTheReplicasTrouble(t *testing.T) {
	for cause, want := range map[error]bool{link.ErrClosed: false, errors.New("a bad frame"): true} {
		synctest.Test(t, func(t *testing.T) {
			tracker := relay.NewTracker(false, time.Second)
			tracker.SetNext("link", false)
			way := relay.New(relay.Origin{}, tracker, func(context.Context, string) (net.Conn, error) {
				near, far := net.Pipe()
				go func() {
					defer func() { _ = far.Close() }()
					_, _ = http.ReadRequest(bufio.NewReader(far))
					_, _ = io.WriteString(far, "HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: legate\r\n\r\n")
					_, _ = far.Read(make([]byte, 64)) // the agent's token
				}()
				return failing{near, cause}, nil
			})
			r := New(Config{Relay: way, AgentToken: new(watch.Value[string]).Get})
			defer r.Close()
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			told := false
			if r.Run(ctx, func(error) { told = true }); told != want {
				t.Errorf("%v: told = %v, want %v", cause, told, want)
			}
		})
	}
}
