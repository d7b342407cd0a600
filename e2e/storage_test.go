package e2e

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
)

// storageEager makes a server compact its log all the time, so that crashes meet that too.
const storageEager = `
raft_snapshot_threshold = 50
raft_snapshot_interval  = "20ms"
raft_trailing_logs      = 10
`

// storageLedger writes keys, and remembers those that were acknowledged.
type storageLedger struct {
	mu    sync.Mutex
	next  int
	acked map[string]string
}

func newStorageLedger() *storageLedger { return &storageLedger{acked: map[string]string{}} }

// write puts one new key, whose value has at least size bytes.
func (l *storageLedger) write(ctx context.Context, a *harness.Agent, size int) error {
	l.mu.Lock()
	l.next++
	key := fmt.Sprint("ledger/", l.next)
	l.mu.Unlock()
	value := key + strings.Repeat(".", size)
	response, err := a.Try(ctx, http.MethodPut, "/v1/kv/"+key, value)
	if err == nil {
		err = response.Is(http.StatusOK, "true")
	}
	if err == nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.acked[key] = value
	}
	return err
}

// writeUntilStopped keeps eight writers going until the result is called.
func (l *storageLedger) writeUntilStopped(t *testing.T, agents ...*harness.Agent) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	for i := range 8 {
		writers.Go(func() {
			for ctx.Err() == nil {
				if l.write(ctx, agents[i%len(agents)], 100) != nil {
					time.Sleep(10 * time.Millisecond) // the agent is down; do not spin
				}
			}
		})
	}
	stop = func() { cancel(); writers.Wait() }
	t.Cleanup(stop)
	return stop
}

func (l *storageLedger) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.acked)
}

func (l *storageLedger) waitForMore(t *testing.T, more int) {
	t.Helper()
	goal := l.count() + more
	harness.Eventually(t, "acknowledged writes", func() error {
		if count := l.count(); count < goal {
			return fmt.Errorf("%d of %d", count, goal)
		}
		return nil
	})
}

// verify requires every write that has been acknowledged so far.
func (l *storageLedger) verify(t *testing.T, a *harness.Agent) {
	t.Helper()
	l.mu.Lock()
	missing := maps.Clone(l.acked)
	l.mu.Unlock()
	pairs, _, err := a.API().KV().List("ledger/", nil)
	harness.Check(t, err)
	for _, pair := range pairs {
		if missing[pair.Key] == string(pair.Value) {
			delete(missing, pair.Key)
		}
	}
	for key := range missing {
		t.Fatalf("%d acknowledged writes are lost or changed, among them %s", len(missing), key)
	}
}

func TestNoAcknowledgedWriteIsLostToKill9(t *testing.T) {
	t.Parallel()
	server := harness.Server(t, harness.Config{HCL: storageEager})
	ledger := newStorageLedger()
	var index uint64
	for range 5 {
		stop := ledger.writeUntilStopped(t, server)
		ledger.waitForMore(t, 200)
		index = server.Get("/v1/kv/ledger/?keys").Index()
		server.Kill()
		stop()
		server.Start().WaitLeader()
		ledger.verify(t, server)
		if after := server.Get("/v1/kv/ledger/?keys").Index(); after < index {
			t.Fatalf("the index fell from %d to %d", index, after)
		}
	}
	if snapshots, _ := os.ReadDir(filepath.Join(server.DataDir, "raft/snapshots")); len(snapshots) == 0 {
		t.Error("the log was never compacted")
	}
}

func TestNoAcknowledgedWriteIsLostWhenEveryServerIsKilledAtOnce(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, 0, harness.Config{HCL: storageEager})
	ledger := newStorageLedger()
	for range 2 {
		stop := ledger.writeUntilStopped(t, cluster.Servers...)
		ledger.waitForMore(t, 200)
		for _, server := range cluster.Servers {
			server.Signal(os.Kill)
		}
		stop()
		for _, server := range cluster.Servers {
			server.Wait()
		}
		cluster.Start()
		ledger.verify(t, cluster.Leader())
	}
}

func TestWritesWorkSoonAfterTheLeaderDies(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, 0, harness.Config{})
	leader, follower := cluster.Leader(), cluster.Followers()[0]
	follower.Put("/v1/kv/k", "before").Want(http.StatusOK)
	leader.Kill()
	harness.Within(t, 2*time.Second, "a write", func() error { return follower.Put("/v1/kv/k", "after").Is(http.StatusOK) })
}

// storageContents returns every file under dir, by path.
func storageContents(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	harness.Check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		files[path] = string(content)
		return err
	}))
	return files
}

func TestADataDirectoryThatIsNotOursIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ file, content, words string }{
		{"raft/raft.db", "bolt", "Consul's"},
		{"notes.txt", "mine", "empty directory"},
		{"legate-format", "legate data directory, format 99\n", "format 99"},
	} {
		server := harness.New(t, harness.Config{Args: []string{"-server", "-bootstrap-expect=1"}})
		path := filepath.Join(server.DataDir, test.file)
		harness.Check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		harness.Check(t, os.WriteFile(path, []byte(test.content), 0o600))
		if status := server.Launch().Wait(); status != 1 || !strings.Contains(server.Log(), test.words) {
			t.Errorf("with %s: status %d, want 1 and %q:\n%s", test.file, status, test.words, server.Log())
		}
		if files := storageContents(t, server.DataDir); !maps.Equal(files, map[string]string{path: test.content}) {
			t.Errorf("with %s, the directory now holds %v", test.file, files)
		}
	}
}

func TestADataDirectoryInUseIsRefused(t *testing.T) {
	t.Parallel()
	first := harness.Server(t, harness.Config{})
	second := harness.New(t, harness.Config{Args: []string{"-server", "-bootstrap-expect=1"}})
	second.DataDir = first.DataDir
	if status := second.Launch().Wait(); status != 1 || !strings.Contains(second.Log(), "in use") {
		t.Errorf("status %d, want 1 and a word on the other agent:\n%s", status, second.Log())
	}
	first.Put("/v1/kv/k", "v").Want(http.StatusOK)
}

func TestPeersJSONBringsBackAClusterFromOneServer(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, 0, harness.Config{HCL: operatorQuickVotes})
	survivor := cluster.Leader()
	survivor.Put("/v1/kv/k", "precious").Want(http.StatusOK)
	id := operatorPeer(t, survivor, survivor).ID
	for _, server := range cluster.Servers {
		server.Kill()
	}
	peers := fmt.Sprintf(`[{"id": %q, "address": %q, "non_voter": false}]`, id, survivor.RaftAddr())
	harness.Check(t, os.WriteFile(filepath.Join(survivor.DataDir, "raft/peers.json"), []byte(peers), 0o600))
	survivor.Start().WaitLeader()
	survivor.Get("/v1/kv/k?raw").Want(http.StatusOK, "precious")
	survivor.Put("/v1/kv/k", "again").Want(http.StatusOK)
	operatorWaitPeers(t, survivor, 1, 0)

	fresh := operatorNewServer(t, survivor, "").Start()
	operatorWaitPeers(t, survivor, 2, 0)
	fresh.Get("/v1/kv/k?raw&stale").Want(http.StatusOK, "again")
}

func TestACrashBringsBackNoDeletedToken(t *testing.T) {
	t.Parallel()
	// At this interval a server notes what is committed only when it has to.
	cluster := harness.StartCluster(t, 3, 0, harness.Config{HCL: memberACLs + `raft_snapshot_interval = "1h", performance { rpc_hold_timeout = "2s" }`, Token: memberRoot})
	server := cluster.Followers()[0]
	token := harness.Decode[api.ACLToken](server.Put("/v1/acl/token", `{"Policies":[{"Name":"global-management"}]}`))
	answers := func(secret string, status int) func() error {
		return func() error { return server.Get("/v1/snapshot?stale", "X-Consul-Token: "+secret).Is(status) }
	}
	harness.Eventually(t, "the token to work", answers(token.SecretID, http.StatusOK))
	server.Restart().WaitLeader()
	server.Do(http.MethodDelete, "/v1/acl/token/"+token.AccessorID, "").Want(http.StatusOK)
	harness.Eventually(t, "its refusal", answers(token.SecretID, http.StatusForbidden))

	for _, each := range cluster.Servers {
		each.Kill()
	}
	server.Start()
	harness.Eventually(t, "a stale read", answers(memberRoot, http.StatusOK))
	// It does not know the token, and has no leader to confirm that with.
	harness.Check(t, answers(token.SecretID, http.StatusInternalServerError)())
}
