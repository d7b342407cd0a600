package local_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/check"
	"github.com/legate-mesh/legate/internal/datadir"
	"github.com/legate-mesh/legate/internal/document"
	"github.com/legate-mesh/legate/internal/local"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/ops/nodesync"
	"github.com/legate-mesh/legate/internal/state"
	"github.com/legate-mesh/legate/internal/state/statetest"
	"github.com/legate-mesh/legate/internal/watch"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const nodeName = "n1"

var anyone = acl.AllowAll()

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// leader is the real state machine and sync server, behind a link that a test can cut.
type leader struct {
	ops.Tokens // for Follow, which a sync never calls
	store      *state.Store

	mu      sync.Mutex
	log     *statetest.Log
	syncs   int                        // how many commands the node's sync caused
	down    bool                       // calls fail before they arrive
	deaf    bool                       // calls are applied, and their answers lost
	tokens  map[string]*acl.Authorizer // nil with ACLs off
	secrets []string                   // every token that a call carried
}

func newLeader() *leader {
	log := statetest.NewLog()
	l := &leader{store: log.Store, log: log}
	l.register(nodeName, nil, &model.Check{CheckID: model.NodeAliveCheck, Status: model.Passing})
	return l
}

func (l *leader) with(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

func (l *leader) Apply(ctx context.Context, cmd state.Command) (outcome state.Outcome, err error) {
	l.with(func() {
		if _, isSync := cmd.(*state.SyncNode); isSync {
			l.syncs++
		}
		outcome, err = l.log.Apply(ctx, cmd)
	})
	return outcome, err
}

// register writes to the catalog as somebody other than the node's agent.
func (l *leader) register(node string, service *model.Service, checks ...*model.Check) {
	cmd := &state.Register{Node: &model.Node{Node: node}, Checks: checks}
	if service != nil {
		service.Normalize()
		cmd.Services = []*model.Service{service}
	}
	for _, c := range checks {
		c.Normalize()
	}
	must(l.Apply(context.Background(), cmd))
}

func (l *leader) restore(snapshot *state.View) {
	l.with(func() {
		view := l.store.View()
		l.store.Replace(view.Restored(snapshot, view.Applied()+1))
	})
}

func (l *leader) Resolve(_ context.Context, secret string) (grant ops.Grant, err error) {
	l.with(func() {
		if grant.Rights = l.tokens[secret]; l.tokens == nil {
			grant.Rights = anyone
		} else if grant.Rights == nil {
			err = model.Denied("ACL not found")
		}
	})
	return grant, err
}

func (l *leader) server() *nodesync.Server {
	return &nodesync.Server{Store: l.store, Log: l, Tokens: l}
}

func (l *leader) Inventory(context.Context) (model.Inventory, error) {
	var down bool
	if l.with(func() { down = l.down }); down {
		return model.Inventory{}, model.ErrNoServers
	}
	inventory, err := l.server().Inventory(nodeName)
	return overTheWire(inventory), err
}

func (l *leader) Sync(ctx context.Context, request model.SyncRequest) (model.SyncResponse, error) {
	var down, deaf bool
	l.with(func() {
		down, deaf = l.down, l.deaf
		for _, update := range request.Services {
			if update.Token != "" && !down {
				l.secrets = append(l.secrets, update.Token)
			}
		}
	})
	if down {
		return model.SyncResponse{}, model.ErrNoServers
	}
	if size := len(must(state.Marshal(request))); size > 4<<20 {
		panic(fmt.Sprintf("a request of %d bytes", size))
	}
	response, err := l.server().Sync(ctx, nodeName, overTheWire(request))
	if deaf {
		return model.SyncResponse{}, model.Unavailable("the link was lost")
	}
	return overTheWire(response), err
}

func overTheWire[T any](message T) T { return must(state.Unmarshal[T](must(state.Marshal(message)))) }

// logBook counts the warnings and errors that are logged.
type logBook struct {
	mu    sync.Mutex
	lines []string
}

func (b *logBook) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.lines = append(b.lines, string(line))
	return len(line), nil
}

func (b *logBook) count(text string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Count(strings.Join(b.lines, ""), text)
}

// rig is a node's State and its leader.
type rig struct {
	*local.State
	t      testing.TB
	leader *leader
	config local.Config
	files  local.Files
	tokens watch.Value[local.AgentTokens]
	log    logBook
	stop   func()
}

// newRig returns a rig that keeps nothing on disk and is not started.
func newRig(t testing.TB) *rig {
	r := &rig{t: t, leader: newLeader(), stop: func() {}}
	r.config = local.Config{
		Node: nodeName, Dir: datadir.Ephemeral(), Catalog: r.leader, Source: r.leader.store, Tokens: r.tokens.Get,
		Logger:         slog.New(slog.NewTextHandler(&r.log, &slog.HandlerOptions{Level: slog.LevelWarn})),
		SidecarMinPort: 21000, SidecarMaxPort: 21002, OutputDelay: 5 * time.Minute, MinDeregisterAfter: time.Minute,
	}
	t.Cleanup(func() { r.stop() })
	return r
}

func (r *rig) onDisk() *rig {
	dir := must(datadir.Open(r.t.TempDir()))
	r.t.Cleanup(func() {
		r.stop()
		_ = dir.Close()
	})
	r.config.Dir = dir
	return r
}

// start starts the State, after stopping the one before.
func (r *rig) start() *rig {
	r.stop()
	node := must(local.Open(r.config, r.files))
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { node.Run(ctx) })
	r.State, r.stop = node, sync.OnceFunc(func() {
		cancel()
		running.Wait()
		if err := node.Close(); err != nil {
			r.t.Error(err)
		}
	})
	return r
}

// scenario runs a test on fake time.
func scenario(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) { test(t, newRig(t)) })
}

// pass lets time go by, and everything that it set off finish.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func parse[T any](hcl string) *T {
	value := new(T)
	if err := document.Decode(must(document.Parse([]byte(hcl))), value); err != nil {
		panic(err)
	}
	return value
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) registerAs(rights *acl.Authorizer, token, hcl string) error {
	return r.RegisterService(context.Background(), rights, local.Registration{Definition: parse[model.ServiceDefinition](hcl), Token: token})
}

func (r *rig) register(hcl string) {
	r.t.Helper()
	r.must(r.registerAs(anyone, "", hcl))
}

func (r *rig) addCheck(hcl string) {
	r.t.Helper()
	r.must(r.RegisterCheck(context.Background(), anyone, parse[model.CheckDefinition](hcl)))
}

func (r *rig) report(id string, status model.Status, output string) {
	r.t.Helper()
	r.must(r.UpdateTTL(context.Background(), anyone, id, check.Result{Status: status, Output: output}))
}

// summary lists services as "id" or "id:port", and checks as "id=status".
func summary(services []*model.Service, checks []*model.Check) string {
	var words []string
	for _, s := range services {
		words = append(words, strings.TrimSuffix(fmt.Sprintf("%s:%d", s.ID, s.Port), ":0"))
	}
	for _, c := range checks {
		if c.CheckID != model.NodeAliveCheck {
			words = append(words, c.CheckID+"="+string(c.Status))
		}
	}
	return strings.Join(words, " ")
}

func (r *rig) wantAgent(want string) {
	r.t.Helper()
	if got := summary(r.Services(), r.Checks()); got != want {
		r.t.Errorf("the agent has %q, want %q", got, want)
	}
}

func (r *rig) wantCatalog(want string) {
	r.t.Helper()
	view := r.leader.store.View()
	if got := summary(view.NodeServices(nodeName), view.NodeChecks(nodeName)); got != want {
		r.t.Errorf("the catalog has %q, want %q", got, want)
	}
}

func (r *rig) want(both string) {
	r.t.Helper()
	r.wantAgent(both)
	r.wantCatalog(both)
}

func (r *rig) output(id string) string {
	checks := r.Checks()
	return checks[slices.IndexFunc(checks, func(c *model.Check) bool { return c.CheckID == id })].Output
}

func wantError(t *testing.T, err error, kind model.ErrorKind, text string) {
	t.Helper()
	if err == nil || model.KindOf(err) != kind || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v of kind %d, want %q of kind %d", err, model.KindOf(err), text, kind)
	}
}

// writing returns rights to write these services, and nothing else.
func writing(services ...string) *acl.Authorizer {
	var rules []acl.Rule
	for _, name := range services {
		rules = append(rules, acl.Rule{Resource: acl.Service, Name: name, Level: acl.Write})
	}
	return acl.Compile(false, rules).For("accessor")
}
