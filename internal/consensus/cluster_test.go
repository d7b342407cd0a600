package consensus

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/legate-mesh/legate/internal/datadir"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	testTimeout = 300 * time.Millisecond
	patience    = 30 * time.Second
)

// cluster is real servers with real disks, joined by TCP on loopback.
type cluster struct {
	t        testing.TB
	timeout  time.Duration
	logLevel slog.Level
	firewall error // what a dial across a partition gets
	servers  []*server

	mu sync.Mutex // guards each server's network fields
}

type server struct {
	*Node
	cluster    *cluster
	id, path   string
	dir        *datadir.Dir
	store      *state.Store
	compaction Compaction

	listener net.Listener
	isolated bool
	conns    []net.Conn // dialled by it or to it
}

func newCluster(t testing.TB) *cluster {
	c := &cluster{t: t, timeout: testTimeout, firewall: syscall.EHOSTUNREACH}
	t.TempDir() // so that its removal comes after the servers have stopped
	t.Cleanup(func() {
		for _, s := range c.servers {
			s.stop()
		}
	})
	return c
}

// startCluster returns size voters that have a leader.
func startCluster(t testing.TB, size int, compaction Compaction) *cluster {
	c := newCluster(t)
	c.form(size, compaction)
	return c
}

func (c *cluster) form(size int, compaction Compaction) {
	var ids []string
	for range size {
		s := c.add()
		s.compaction = compaction
		s.start()
		ids = append(ids, s.id)
	}
	check(c.t, c.servers[0].Bootstrap(ids))
	c.settle()
}

func (c *cluster) add() *server {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := &server{cluster: c, id: fmt.Sprintf("00000000-0000-0000-0000-%012d", len(c.servers)+1), path: c.t.TempDir()}
	c.servers = append(c.servers, s)
	return s
}

func (s *server) start() {
	s.cluster.t.Helper()
	check(s.cluster.t, s.tryStart(false))
}

func (s *server) tryStart(bootstrap bool) error {
	t := s.cluster.t
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	s.cluster.mu.Lock()
	s.listener = listener
	s.cluster.mu.Unlock()
	s.dir, err = datadir.Open(s.path)
	check(t, err)
	s.store = state.NewStore()
	logger := slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: s.cluster.logLevel})).With("self", s.id[len(s.id)-1:])
	s.Node, err = open(Config{
		ID: s.id, Dir: s.dir, Store: s.store, Network: s, Logger: logger, Bootstrap: bootstrap, Compaction: s.compaction,
	}, s.cluster.timeout)
	if err != nil {
		_ = listener.Close()
		check(t, s.dir.Close())
	}
	return err
}

func (s *server) stop() {
	if s.Node != nil {
		check(s.cluster.t, s.Close())
		check(s.cluster.t, s.dir.Close())
		s.Node = nil
	}
}

func (s *server) RaftListener() net.Listener { return s.listener }

func (s *server) DialRaft(ctx context.Context, id string) (net.Conn, error) {
	c := s.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.servers, func(s *server) bool { return s.id == id })
	if i < 0 || c.servers[i].listener == nil {
		return nil, fmt.Errorf("no route to %s", id)
	}
	if s.isolated || c.servers[i].isolated {
		return nil, c.firewall
	}
	// A stopped server's port may be another test's by now.
	if closed(c.servers[i].listener) {
		return nil, errRefused
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", c.servers[i].listener.Addr().String())
	if err == nil {
		s.conns, c.servers[i].conns = append(s.conns, conn), append(c.servers[i].conns, conn)
	}
	return conn, err
}

var errRefused = fmt.Errorf("dial: %w", syscall.ECONNREFUSED)

func closed(l net.Listener) bool { return l.(*net.TCPListener).SetDeadline(time.Time{}) != nil }

// isolate cuts the server off from the others, or lets it back.
func (s *server) isolate(isolated bool) {
	s.cluster.mu.Lock()
	defer s.cluster.mu.Unlock()
	s.isolated = isolated
	for _, conn := range s.conns {
		_ = conn.Close()
	}
	s.conns = nil
}

func (c *cluster) reachable() []*server {
	return slices.DeleteFunc(slices.Clone(c.servers), func(s *server) bool { return s.Node == nil || s.isolated })
}

// leader waits for a reachable server to lead.
func (c *cluster) leader() *server {
	c.t.Helper()
	var leader *server
	eventually(c.t, "a leader", func() bool {
		for _, leader = range c.reachable() {
			if leader.IsLeader() {
				return true
			}
		}
		return false
	})
	return leader
}

func (c *cluster) followers() []*server {
	leader := c.leader()
	return slices.DeleteFunc(c.reachable(), func(s *server) bool { return s == leader })
}

// onLeader runs call until it gets past any election, and returns its error.
func (c *cluster) onLeader(call func(*server) error) error {
	c.t.Helper()
	var err error
	eventually(c.t, "a call on the leader", func() bool {
		err = call(c.leader())
		return !model.IsPassing(err)
	})
	return err
}

// put writes a key through whichever server leads, and returns its index.
func (c *cluster) put(key, value string) uint64 {
	c.t.Helper()
	var outcome state.Outcome
	check(c.t, c.onLeader(func(s *server) (err error) {
		outcome, err = s.Apply(c.t.Context(), setKey(key, value))
		return err
	}))
	return outcome.Index
}

// settle returns when every reachable server holds every write so far.
func (c *cluster) settle() {
	c.t.Helper()
	index := c.put("settled", "")
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()
	for _, s := range c.reachable() {
		if err := s.WaitApplied(ctx, index); err != nil {
			c.t.Fatalf("server %s did not reach index %d: %v: %v", s.id, index, err, s.Stats())
		}
	}
}

func (s *server) wantValue(key, want string) {
	s.cluster.t.Helper()
	if got := valueOf(s.store.View(), key); got != want {
		s.cluster.t.Errorf("on server %s, %s = %.40q, want %.40q", s.id, key, got, want)
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func setKey(key, value string) state.Command {
	return &state.WriteKey{Op: model.KVOp{Verb: model.VerbSet, Key: key, Value: []byte(value)}}
}

func valueOf(view *state.View, key string) string {
	if entry := view.Key(key); entry != nil {
		return string(entry.Value)
	}
	return ""
}
