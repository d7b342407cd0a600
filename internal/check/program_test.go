//go:build unix

package check

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/legate-mesh/legate/internal/model"
)

func shell(script string) model.CheckDefinition {
	return model.CheckDefinition{Args: []string{"sh", "-c", script}}
}

func TestScript(t *testing.T) {
	small := shell("echo 0123456789")
	small.OutputMaxSize = 4
	runProbes(t, []probeCase{
		{name: "0", def: shell("echo fine"), status: model.Passing, output: "fine\n"},
		{name: "1", def: shell("echo slow >&2; exit 1"), status: model.Warning, output: "slow\n"},
		{name: "2", def: shell("echo down; exit 2"), status: model.Critical, output: "down\n"},
		{name: "killed", def: shell("kill -9 $$"), status: model.Critical, output: "killed"},
		{name: "missing", def: model.CheckDefinition{Args: []string{"/no/such/program"}}, status: model.Critical, output: "no such file"},
		{name: "no shell", def: model.CheckDefinition{Args: []string{"echo", "$HOME; exit 2"}}, status: model.Passing, output: "$HOME; exit 2"},
		{name: "long output keeps its end", def: shell("seq 100000; echo verdict"), status: model.Passing, output: "100000\nverdict\n"},
		{name: "own limit", def: small, status: model.Passing, output: "789\n"},
	})
}

func TestScriptTimeoutEndsItsChildren(t *testing.T) {
	// The pipe reads as ended only once every process that holds it has gone.
	pipe := filepath.Join(t.TempDir(), "pipe")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	def := shell(`sleep 30 >"$0" & wait`)
	def.Args, def.Timeout = append(def.Args, pipe), model.Duration(time.Second)
	gone := make(chan error, 1)
	go func() {
		_, err := os.ReadFile(pipe)
		gone <- err
	}()

	if got := Probe(t.Context(), &def, Settings{}); got.Status != model.Critical || !strings.HasPrefix(got.Output, "Timed out (1s) running check") {
		t.Errorf("got %+v", got)
	}
	select {
	case err := <-gone:
		if err != nil {
			t.Error(err)
		}
	case <-time.After(10 * time.Second):
		t.Error("the script's child outlived the check")
	}
}

// dockerSocket serves the Engine API's exec calls for one container, "web",
// whose commands print their arguments and exit with the first of them.
func dockerSocket(t *testing.T) string {
	var command atomic.Pointer[[]string]
	var inspections atomic.Int32
	mux := http.NewServeMux()
	mux.HandleFunc("POST /containers/{name}/exec", func(w http.ResponseWriter, r *http.Request) {
		var spec struct{ Cmd []string }
		if r.PathValue("name") != "web" || json.NewDecoder(r.Body).Decode(&spec) != nil {
			http.Error(w, `{"message":"No such container: `+r.PathValue("name")+`"}`, http.StatusNotFound)
			return
		}
		command.Store(&spec.Cmd)
		inspections.Store(0)
		w.WriteHeader(http.StatusCreated)
		_, _ = io.WriteString(w, `{"Id":"e1"}`)
	})
	mux.HandleFunc("POST /exec/e1/start", func(w http.ResponseWriter, r *http.Request) {
		// As the daemon does, take over the connection and end the stream by closing it.
		_, _ = io.Copy(io.Discard, r.Body)
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer func() { _ = conn.Close() }()
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Type: application/vnd.docker.raw-stream\r\n\r\n")
		for i, arg := range *command.Load() {
			_, _ = conn.Write(append(binary.BigEndian.AppendUint32([]byte{byte(1 + i%2), 0, 0, 0}, uint32(len(arg))), arg...))
		}
	})
	mux.HandleFunc("GET /exec/e1/json", func(w http.ResponseWriter, _ *http.Request) {
		if inspections.Add(1) == 1 {
			_, _ = io.WriteString(w, `{"Running":true,"ExitCode":null}`)
			return
		}
		_, _ = fmt.Fprintf(w, `{"Running":false,"ExitCode":%s}`, (*command.Load())[0])
	})

	path := filepath.Join(t.TempDir(), "d.sock")
	server := &httptest.Server{Listener: must(net.Listen("unix", path)), Config: &http.Server{Handler: mux}}
	server.Start()
	t.Cleanup(server.Close)
	return "unix://" + path
}

func TestDocker(t *testing.T) {
	daemon := Settings{DockerHost: dockerSocket(t)}
	in := func(container string, args ...string) model.CheckDefinition {
		return model.CheckDefinition{DockerContainerID: container, Args: args}
	}
	runProbes(t, []probeCase{
		{name: "0", def: in("web", "0", " err", " out"), settings: daemon, status: model.Passing, output: "0 err out"},
		{name: "1", def: in("web", "1"), settings: daemon, status: model.Warning},
		{name: "137", def: in("web", "137"), settings: daemon, status: model.Critical, output: "137"},
		{name: "unknown container", def: in("db", "0"), settings: daemon, status: model.Critical, output: "No such container: db"},
		{name: "a name stays a name", def: in("web/exec?", "0"), settings: daemon, status: model.Critical, output: "No such container: web/exec?"},
		{name: "no daemon", def: in("web", "0"), settings: Settings{DockerHost: daemon.DockerHost + ".gone"}, status: model.Critical, output: "no such file"},
		{name: "unknown scheme", def: in("web", "0"), settings: Settings{DockerHost: "ssh://localhost"}, status: model.Critical, output: "DOCKER_HOST"},
	})
}
