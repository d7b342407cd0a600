package e2e

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
)

const kvLimit = 512 << 10

func kvTxnSet(key string, size int) string {
	return fmt.Sprintf(`{"KV":{"Verb":"set","Key":%q,"Value":%q}}`, key, base64.StdEncoding.EncodeToString(make([]byte, size)))
}

// kvSendChunked sends size bytes with no Content-Length, and returns the status.
func kvSendChunked(t *testing.T, a *harness.Agent, path string, size int64) int {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPut, "http://"+a.HTTPAddr()+path, io.LimitReader(kvSpaces{}, size))
	harness.Check(t, err)
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	harness.Check(t, err)
	defer func() { _ = response.Body.Close() }()
	return response.StatusCode
}

type kvSpaces struct{}

func (kvSpaces) Read(p []byte) (int, error) { return copy(p, strings.Repeat(" ", len(p))), nil }

func TestKV(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{})

	t.Run("a path is never cleaned", func(t *testing.T) {
		for _, key := range []string{"a//b", "a/../b", "a/./b/", "/lead", "sp%20ace", "%ff%00"} {
			a.Put("/v1/kv/"+key, key).Want(200, "true")
			if got := a.Get("/v1/kv/" + key + "?raw").Want(200).Body; got != key {
				t.Errorf("%s holds %q", key, got)
			}
		}
		a.Get("/v1/kv/a/b").Want(404)
		a.Get("/v1/kv/b").Want(404)
	})

	t.Run("a missing prefix has an index", func(t *testing.T) {
		for _, path := range []string{"none/?keys", "none/?recurse", "none"} {
			if response := a.Get("/v1/kv/" + path).Want(404); response.Index() < 1 || response.Body != "" {
				t.Errorf("%s: index %d, body %q", path, response.Index(), response.Body)
			}
		}
	})

	t.Run("flags are exact", func(t *testing.T) {
		a.Put("/v1/txn", `[{"KV":{"Verb":"set","Key":"flags","Flags":9007199254740993}}]`).Want(200, `"Flags":9007199254740993`)
		a.Put("/v1/kv/flags?flags=18446744073709551615", "").Want(200, "true")
		a.Get("/v1/kv/flags").Want(200, `"Flags":18446744073709551615`, `"Value":null`)
	})

	t.Run("the limit counts decoded bytes", func(t *testing.T) {
		a.Put("/v1/kv/big", strings.Repeat("x", kvLimit)).Want(200, "true")
		a.Put("/v1/txn", "["+kvTxnSet("big", kvLimit)+"]").Want(200)
		a.Put("/v1/kv/big", strings.Repeat("x", kvLimit+1)).Want(413, "524288", "limits.kv_max_value_size")
		a.Put("/v1/txn", "["+kvTxnSet("half", 1)+","+kvTxnSet("big", kvLimit+1)+"]").Want(413, "limits.kv_max_value_size")
		a.Put("/v1/txn", "["+kvTxnSet("half", kvLimit)+","+kvTxnSet("big", kvLimit)+"]").Want(413, "limits.txn_max_req_len")
		a.Put("/v1/txn", "["+strings.Repeat(kvTxnSet("half", 1)+",", 128)+kvTxnSet("half", 1)+"]").Want(413, "129 > 128")
		if status := kvSendChunked(t, a, "/v1/kv/half", 2_000_000); status != 413 {
			t.Errorf("2 MB sent chunked: status %d, want 413", status)
		}
		a.Get("/v1/kv/half").Want(404)
	})

	t.Run("a wrong request is a 400", func(t *testing.T) {
		for _, query := range []string{"cas=x", "cas=", "flags=-1", "cas=1&acquire=s", "ttl=5", "ttl=0s", "acquire=", "ns=default", "cas=%zz"} {
			a.Put("/v1/kv/wrong?"+query, "x").Want(400)
		}
		a.Put("/v1/kv/", "x").Want(400, "Missing key name")
		a.Do("DELETE", "/v1/kv/wrong?cas=1&recurse", "").Want(400)
		for _, query := range []string{"index=x", "wait=5", "stale&consistent", "cached&consistent"} {
			a.Get("/v1/kv/wrong?" + query).Want(400)
		}
		a.Get("/v1/kv/wrong").Want(404)
	})

	t.Run("a write's reply has the index for the next CAS", func(t *testing.T) {
		index := a.Put("/v1/kv/counter?cas=0", "1").Want(200, "true").Index()
		a.Put("/v1/kv/counter?cas=0", "x").Want(200, "false")
		next := a.Put(fmt.Sprint("/v1/kv/counter?cas=", index), "2").Want(200, "true").Index()
		a.Put(fmt.Sprint("/v1/kv/counter?cas=", index), "x").Want(200, "false")
		if got := a.Get("/v1/kv/counter?raw").Want(200, "2").Index(); got != next {
			t.Errorf("the key's index is %d, and its write said %d", got, next)
		}
	})

	t.Run("a key with a TTL goes, and wakes its watcher", func(t *testing.T) {
		began := time.Now()
		index := a.Put("/v1/kv/brief?ttl=1s", "x").Want(200, "true").Index()
		a.Get(fmt.Sprint("/v1/kv/brief?wait=1m&index=", index)).Want(404)
		if lived := time.Since(began); lived < time.Second {
			t.Errorf("it lived for %v", lived)
		}
	})

	t.Run("a failed transaction names every failure and changes nothing", func(t *testing.T) {
		a.Put("/v1/txn", `[`+kvTxnSet("undone", 1)+`,{"KV":{"Verb":"get","Key":"none"}},{"KV":{"Verb":"check-not-exists","Key":"undone"}}]`).
			Want(409, `"OpIndex":1`, `"OpIndex":2`)
		a.Get("/v1/kv/undone").Want(404)
	})
}

func TestHostileInputGetsAQuickRefusal(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{})
	a.Get("/v1/catalog/nodes?filter="+strings.Repeat("(", 40)).Want(400, "Failed to create boolean expression evaluator")
	a.Get("/v1/catalog/nodes?filter="+strings.Repeat("x", 9000)).Want(400, "8192")
	a.Get("/v1/catalog/service/absent?filter=Nope==1").Want(400, "Nope")
	a.Get("/v1/health/service/consul?filter=Checks.Status==passing").Want(200, "serfHealth")
	for _, path := range []string{"/v1/catalog/register", "/v1/agent/service/register", "/v1/txn", "/v1/session/create", "/v1/config"} {
		a.Put(path, strings.Repeat("[", 500_000)).Want(400, "64 levels")
		a.Put(path, strings.Repeat("[", 5_000_000)).Want(413, "1048576")
		if status := kvSendChunked(t, a, path, 96<<20); status != 413 {
			t.Errorf("96 MB sent chunked to %s: status %d, want 413", path, status)
		}
	}
	a.Put("/v1/catalog/register", `{"Node":"n","Address":"127.0.0.1","Service":{"Service":"web","Prot":1}}`).Want(400, "Prot")
	a.Put("/v1/catalog/register", `{"Node":"n","Address":"127.0.0.1","Check":{"Name":"c","ServiceID":"none"}}`).Want(400, "ServiceID")
	a.Get("/v1/catalog/node/n").Want(200, "null")
	a.Put("/v1/kv/k", "x", "Origin: http://elsewhere.test").Want(403, "another origin")
	a.Get("/v1/catalog/nodes?dc=dc9").Want(500, "No path to datacenter")
	if allow := a.Do("POST", "/v1/kv/k", "").Want(405).Header.Get("Allow"); allow != "OPTIONS,GET,PUT,DELETE" {
		t.Errorf("Allow = %q", allow)
	}
	a.Do("POST", "/v1/internal/node/sync", "").Want(403, "only to agents")
}

func TestADroppedWatchFreesAllThatItHeld(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 1, 1, harness.Config{HCL: "enable_debug = true"})
	server, client := cluster.Agents()[0], cluster.Agents()[1]
	client.Put("/v1/kv/k", "x").Want(200)
	before := server.Goroutines()
	var sockets []net.Conn
	for i := range 200 {
		conn, err := net.Dial("tcp", cluster.Agents()[i%2].HTTPAddr())
		harness.Check(t, err)
		_, err = fmt.Fprintf(conn, "GET /v1/kv/k%d?index=999999&wait=10m HTTP/1.1\r\nHost: legate\r\n\r\n", i)
		harness.Check(t, err)
		sockets = append(sockets, conn)
	}
	goroutines := func(ok func(int) bool) func() error {
		return func() error {
			if now := server.Goroutines(); !ok(now) {
				return fmt.Errorf("%d goroutines, from %d", now, before)
			}
			return nil
		}
	}
	harness.Eventually(t, "the reads to park", goroutines(func(n int) bool { return n >= before+200 }))
	for _, conn := range sockets {
		_ = conn.Close()
	}
	client.Get("/v1/kv/k").Want(200)
	harness.Eventually(t, "the reads to end", goroutines(func(n int) bool { return n <= before+10 }))
}

func TestALockFreesAtTwiceItsSessionsTTL(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{HCL: `session_ttl_min = "1s"`})
	create := func(body string) string {
		return harness.Decode[api.SessionEntry](a.Put("/v1/session/create", body)).ID
	}
	waiter := create(`{"name":"patroni","checks":[],"lockdelay":"0.001s","behavior":"delete","ttl":"100.0s"}`)
	a.Get("/v1/session/info/"+waiter).Want(200, `"NodeChecks":[]`, `"LockDelay":1000000,`)
	a.Get("/v1/session/info/"+create(`{"LockDelay":5}`)).Want(200, `"NodeChecks":["serfHealth"]`, `"LockDelay":5000000000`)
	a.Put("/v1/session/create", `{"TTL":"25h"}`).Want(500, "Invalid Session TTL")

	began := time.Now()
	holder := create(`{"TTL":"3s","LockDelay":"0s"}`)
	index := a.Put("/v1/kv/lock?acquire="+holder, "").Want(200, "true").Index()
	a.Put("/v1/kv/lock?acquire="+waiter, "").Want(200, "false")
	freed := a.Get(fmt.Sprint("/v1/kv/lock?consistent&wait=1m&index=", index)).Want(200)
	if held := time.Since(began); held < 6*time.Second || strings.Contains(freed.Body, holder) {
		t.Errorf("after %v the key is %s", held, freed.Body)
	}
	a.Put("/v1/kv/lock?acquire="+waiter, "").Want(200, "true") // a lock delay of zero was kept
	a.Put("/v1/kv/lock?acquire="+holder, "").Want(500, "invalid session")
	a.Put("/v1/session/renew/"+holder, "").Want(404)
}

func TestASessionWithoutChecksOutlivesAPauseOfItsNode(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, 0, harness.Config{})
	paused := cluster.Leader()
	other := cluster.Followers()[0]
	create := func(body string) string {
		return harness.Decode[api.SessionEntry](paused.Put("/v1/session/create", body)).ID
	}
	free, bound := create(`{"NodeChecks":[],"TTL":"30s"}`), create(`{}`)

	// A lock's holder watches with ?consistent. Its watch must outlast the election.
	index := other.Put("/v1/kv/lock?acquire="+bound, "").Want(200, "true").Index()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	watched := make(chan harness.Response, 1)
	go func() {
		response, _ := other.Try(ctx, "GET", fmt.Sprint("/v1/kv/lock?consistent&wait=1m&index=", index), "")
		watched <- response
	}()

	paused.Pause()
	if freed := (<-watched); freed.Status != 200 || strings.Contains(freed.Body, bound) {
		t.Errorf("the watch ended with %d %s, want the lock freed", freed.Status, freed.Body)
	}
	paused.Resume()
	paused.Get("/v1/session/info/"+free).Want(200, free)
}

func TestAnEventReachesTheNodesThatItsFiltersMatch(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 1, 1, harness.Config{})
	server, client := cluster.Agents()[0], cluster.Agents()[1]
	client.Put("/v1/agent/service/register", `{"Name":"web","Tags":["blue"]}`).Want(200)
	server.Put("/v1/event/fire/all", "").Want(200)
	server.Put("/v1/event/fire/blue?service=w.b&tag=blue", "").Want(200)
	server.Put("/v1/event/fire/green?service=web&tag=green", "").Want(200)
	server.Put("/v1/event/fire/bad?node=(", "").Want(400, "node filter")
	for agent, want := range map[*harness.Agent]string{server: "[all]", client: "[all blue]"} {
		events, meta, err := agent.API().Event().List("", nil)
		harness.Check(t, err)
		var names []string
		for _, e := range events {
			names = append(names, e.Name)
		}
		if fmt.Sprint(names) != want || meta.LastIndex != agent.API().Event().IDToIndex(events[len(events)-1].ID) {
			t.Errorf("%s has %v at index %d, want %s", agent.Name, names, meta.LastIndex, want)
		}
	}
}
