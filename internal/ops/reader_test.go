package ops_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/ops/catalog"
	"github.com/legate-mesh/legate/internal/ops/kv"
	"github.com/legate-mesh/legate/internal/state"
	"github.com/legate-mesh/legate/internal/state/statetest"
	"github.com/legate-mesh/legate/internal/watch"
)

// tokens is a set of tokens whose rights a test can change. A nil Rights is a deleted token.
type tokens map[string]*watch.Value[ops.Grant]

func (ts tokens) set(secret string, index uint64, rules ...acl.Rule) {
	if ts[secret] == nil {
		ts[secret] = new(watch.Value[ops.Grant])
	}
	ts[secret].Set(ops.Grant{Rights: acl.Compile(false, rules).For(secret), RulesIndex: index})
}

func (ts tokens) Resolve(_ context.Context, secret string) (ops.Grant, error) {
	grant, _, err := tokenFeed{ts[secret]}.Current()
	return grant, err
}

func (tokens) Keep(string, time.Duration) {}

func (ts tokens) Follow(_ context.Context, secret string) (ops.TokenFeed, error) {
	return tokenFeed{ts[secret]}, nil
}

type tokenFeed struct{ *watch.Value[ops.Grant] }

func (tokenFeed) Release() {}

func (f tokenFeed) Current() (ops.Grant, <-chan struct{}, error) {
	grant, changed := f.Get()
	if grant.Rights == nil {
		return grant, nil, model.Denied("ACL not found")
	}
	return grant, changed, nil
}

func encoded[T any](read ops.Read[T]) ops.Read[[]byte] {
	return ops.Map(read, func(result T) ([]byte, error) { return json.Marshal(result) })
}

func TestASharedAnswerIsWhatEachTokenWouldGetAlone(t *testing.T) {
	reads := map[string]ops.Read[[]byte]{
		"nodes":    encoded(catalog.ListNodes(catalog.Nodes{})),
		"services": encoded(catalog.ListServices()),
		"health":   encoded(catalog.Instances(catalog.Selection{Service: "a"})),
		"node":     encoded(catalog.ReadNode("a", false)),
		"key":      encoded(kv.Store{}.Get("a")),
		"tree":     encoded(kv.Store{}.List("a")),
	}
	name := rapid.SampledFrom([]string{"a", "ab", "b"})
	rule := rapid.Custom(func(t *rapid.T) acl.Rule {
		return acl.Rule{
			Resource: rapid.SampledFrom([]acl.Resource{acl.Node, acl.Service, acl.Key}).Draw(t, "resource"),
			Name:     rapid.SampledFrom([]string{"", "a", "ab", "b"}).Draw(t, "name"),
			Prefix:   rapid.Bool().Draw(t, "prefix"),
			Level:    rapid.SampledFrom([]acl.Level{acl.Read, acl.Read, acl.Deny}).Draw(t, "level"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		log, known := statetest.NewLog(), tokens{}
		reader := ops.NewReader(log.Store, known)
		for step := range 12 {
			log.Must(statetest.Register(name.Draw(t, "node"), name.Draw(t, "service"), step), statetest.SetKey(name.Draw(t, "key"), fmt.Sprint(step)))
			known.set(name.Draw(t, "token"), 1, rapid.SliceOfN(rule, 0, 8).Draw(t, "rules")...)
			for key, read := range reads {
				for secret := range known {
					shared, err := reader.Reply(t.Context(), &ops.Query{Read: read, Key: key, Token: secret})
					grant, _ := known.Resolve(t.Context(), secret)
					rights := ops.RightsOf(grant.Rights)
					alone, aloneErr := read.Fetch(log.Store.View(), rights)
					if fmt.Sprint(err) != fmt.Sprint(aloneErr) || err == nil && (!bytes.Equal(shared.Body, alone) || shared.Filtered != rights.Filtered()) {
						t.Fatalf("%s for %s: shared %+v, %v; alone %s, %v", key, secret, shared.Answer, err, alone, aloneErr)
					}
				}
			}
		}
	})
}

// parked is a watcher of the keys under "a/", which may read those under "a/open".
type parked struct {
	log   *statetest.Log
	known tokens
	after uint64
	reply ops.Reply
	err   error
	done  atomic.Bool
}

var readOpen = acl.Rule{Resource: acl.Key, Name: "a/open", Prefix: true, Level: acl.Read}

func park(t *testing.T) *parked {
	p := &parked{log: statetest.NewLog(), known: tokens{}}
	p.log.Must(statetest.SetKey("a/open", "1"))
	p.known.set("t", 1, readOpen)
	p.after = p.log.Store.View().Applied()
	query := &ops.Query{Read: encoded(kv.Store{}.List("a/")), Token: "t", After: p.after, Wait: time.Minute}
	go func() {
		p.reply, p.err = ops.NewReader(p.log.Store, p.known).Reply(t.Context(), query)
		p.done.Store(true)
	}()
	synctest.Wait()
	return p
}

func (p *parked) restore() {
	view := p.log.Store.View()
	p.log.Store.Replace(view.Restored(view, 99))
}

func TestWhatWakesAWatcher(t *testing.T) {
	for name, c := range map[string]struct {
		change        func(*parked)
		wakes, denied bool
	}{
		"its answer changes":     {change: func(p *parked) { p.log.Must(statetest.SetKey("a/open", "2")) }, wakes: true},
		"the same is rewritten":  {change: func(p *parked) { p.log.Must(statetest.SetKey("a/open", "1")) }},
		"another prefix changes": {change: func(p *parked) { p.log.Must(statetest.SetKey("b", "2")) }},
		"a hidden key changes":   {change: func(p *parked) { p.log.Must(statetest.SetKey("a/secret", "2")) }},
		"its rules change":       {change: func(p *parked) { p.known.set("t", 99, readOpen) }, wakes: true},
		"its token is deleted":   {change: func(p *parked) { p.known["t"].Set(ops.Grant{}) }, wakes: true, denied: true},
		"a restore changes nothing": {wakes: true, change: func(p *parked) {
			p.restore()
			p.known.set("t", 99, readOpen)
		}},
		"a restore has not reached its token": {change: (*parked).restore},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := park(t)
				c.change(p)
				synctest.Wait()
				if p.done.Load() != c.wakes {
					t.Errorf("woke = %v, want %v", p.done.Load(), c.wakes)
				}
				time.Sleep(time.Minute)
				synctest.Wait()
				if !p.done.Load() || (p.err != nil) != c.denied || c.wakes && !c.denied && p.reply.Index <= p.after {
					t.Errorf("done = %v with index %d after %d, error %v", p.done.Load(), p.reply.Index, p.after, p.err)
				}
				if left := p.log.Store.Subscriptions(); left != 0 {
					t.Errorf("%d subscriptions are left", left)
				}
			})
		})
	}
}

func TestACrowdOfWatchersCostsOneEncoding(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, known := statetest.NewLog(), tokens{}
		log.Must(statetest.SetKey("a/open", "1"))
		var encodings atomic.Int32
		read := ops.Map(encoded(kv.Store{}.List("a/")), func(body []byte) ([]byte, error) { encodings.Add(1); return body, nil })
		for i := range 200 {
			known.set(fmt.Sprint(i), 1, readOpen, acl.Rule{Resource: acl.Service, Name: fmt.Sprint(i), Level: acl.Write})
		}
		reader, after := ops.NewReader(log.Store, known), log.Store.View().Applied()
		var crowd sync.WaitGroup
		for secret := range known {
			crowd.Go(func() {
				if _, err := reader.Reply(t.Context(), &ops.Query{Read: read, Token: secret, After: after, Wait: time.Hour}); err != nil {
					t.Error(err)
				}
			})
		}
		synctest.Wait()
		log.Must(statetest.SetKey("a/open", "2"))
		crowd.Wait()
		if got := encodings.Load(); got != 2 {
			t.Errorf("%d encodings of two states, want 2", got)
		}
	})
}

func TestACrowdOfWatchersLetsOtherWorkThrough(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	synctest.Test(t, func(t *testing.T) {
		const watchers = 4000
		log := statetest.NewLog()
		log.Must(statetest.SetKey("a", "1"))
		known := tokens{}
		known.set("t", 1, acl.Rule{Resource: acl.Key, Name: "a", Level: acl.Read})
		reader := ops.NewReader(log.Store, known)
		query := ops.Query{Read: encoded(kv.Store{}.Get("a")), Token: "t", After: log.Store.View().Applied(), Wait: time.Hour}
		var answered atomic.Int32
		for range watchers {
			go func() {
				defer answered.Add(1)
				if _, err := reader.Reply(t.Context(), &query); err != nil {
					t.Error(err)
				}
			}()
		}
		synctest.Wait()
		log.Must(statetest.SetKey("a", "2"))
		for seen := int32(0); seen < watchers; {
			runtime.Gosched()
			before := seen
			if seen = answered.Load(); seen-before > watchers/4 {
				t.Errorf("%d watchers were answered while other work waited for one turn", seen-before)
			}
		}
	})
}

func TestOldAnswersAreDropped(t *testing.T) {
	log := statetest.NewLog()
	log.Must(statetest.SetKey("big", strings.Repeat("x", 1<<20)))
	fetches := 0
	read := ops.Read[[]byte]{Topic: state.KeyTopic("big"), Fetch: func(view *state.View, _ *ops.Rights) ([]byte, error) {
		fetches++
		return view.Key("big").Value, nil
	}}
	reader := ops.NewReader(log.Store, ops.Unchecked)
	ask := func(key string) {
		if _, err := reader.Reply(t.Context(), &ops.Query{Read: read, Key: key}); err != nil {
			t.Fatal(err)
		}
	}
	for i := range 40 {
		ask(fmt.Sprint(i))
		ask("hot")
	}
	ask("0")
	if fetches != 42 {
		t.Errorf("%d fetches, want 42: one for each query, and one more for the oldest", fetches)
	}
}

func TestAPacedReadSkipsChangesButMissesNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, ts := statetest.NewLog(), tokens{}
		ts.set("t", 1)
		var fetches atomic.Int32
		read := ops.Read[bool]{Topic: state.AnyTopic, Pace: time.Second, Fetch: func(view *state.View, _ *ops.Rights) (bool, error) {
			fetches.Add(1)
			return view.Key("done") != nil, nil
		}}
		log.Must(statetest.SetKey("noise", ""))
		query := &ops.Query{Read: encoded(read), Token: "t", After: log.Store.View().Applied(), Wait: time.Minute}
		var writer sync.WaitGroup
		writer.Go(func() {
			for i := range 250 {
				time.Sleep(10 * time.Millisecond)
				log.Must(statetest.SetKey("noise", fmt.Sprint(i)))
			}
			log.Must(statetest.SetKey("done", ""))
		})
		began := time.Now()
		reply, err := ops.NewReader(log.Store, ts).Reply(t.Context(), query)
		writer.Wait()
		if err != nil || string(reply.Body) != "true" || fetches.Load() != 4 || time.Since(began) != 3*time.Second {
			t.Errorf("after %v and %d fetches: %+v (error: %v)", time.Since(began), fetches.Load(), reply.Answer, err)
		}
	})
}
