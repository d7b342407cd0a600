package check

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/retry"
)

const (
	defaultDockerHost = "unix:///var/run/docker.sock"
	maxDockerReply    = 1 << 20
)

// probeDocker runs Args in a container, through the Docker Engine API's exec calls.
func probeDocker(ctx context.Context, def *model.CheckDefinition, settings Settings) (Result, error) {
	daemon, err := newDockerDaemon(cmp.Or(settings.DockerHost, defaultDockerHost))
	if err != nil {
		return Result{}, err
	}
	defer daemon.client.CloseIdleConnections()

	output := &tail{limit: settings.OutputLimit(def)}
	code, err := daemon.exec(ctx, def.DockerContainerID, def.Args, output)
	if err != nil {
		return Result{}, fmt.Errorf("running the check in container %s: %w", def.DockerContainerID, err)
	}
	return exitResult(code, output), nil
}

type dockerDaemon struct{ client http.Client }

func newDockerDaemon(host string) (*dockerDaemon, error) {
	network, address, _ := strings.Cut(host, "://")
	if network != "unix" && network != "tcp" {
		return nil, fmt.Errorf("DOCKER_HOST %q is not supported: use unix://PATH or tcp://HOST:PORT", host)
	}
	connect := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	return &dockerDaemon{http.Client{Transport: &http.Transport{DialContext: connect}}}, nil
}

// exec runs a command to its end and returns its exit code.
func (d *dockerDaemon) exec(ctx context.Context, container string, args []string, output io.Writer) (int, error) {
	spec, err := json.Marshal(struct {
		AttachStdout, AttachStderr bool
		Cmd                        []string
	}{true, true, args})
	if err != nil {
		return 0, err
	}
	var created struct{ ID string }
	if err := d.call(ctx, http.MethodPost, "/containers/"+url.PathEscape(container)+"/exec", spec, decodeInto(&created)); err != nil {
		return 0, err
	}
	path := "/exec/" + url.PathEscape(created.ID)
	copyOutput := func(stream io.Reader) error { return demultiplex(output, stream) }
	if err := d.call(ctx, http.MethodPost, path+"/start", []byte(`{"Detach":false,"Tty":false}`), copyOutput); err != nil {
		return 0, err
	}
	// The output can end before the daemon has recorded the exit.
	for backoff := new(retry.Backoff); ; {
		var state struct {
			Running  bool
			ExitCode *int
		}
		if err := d.call(ctx, http.MethodGet, path+"/json", nil, decodeInto(&state)); err != nil {
			return 0, err
		}
		if !state.Running && state.ExitCode != nil {
			return *state.ExitCode, nil
		}
		if !backoff.Wait(ctx) {
			return 0, ctx.Err()
		}
	}
}

func (d *dockerDaemon) call(ctx context.Context, method, path string, body []byte, read func(io.Reader) error) error {
	request, err := http.NewRequestWithContext(ctx, method, "http://docker"+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := d.client.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode/100 != 2 {
		reason, _ := io.ReadAll(io.LimitReader(response.Body, model.MaxCheckOutput))
		return fmt.Errorf("the Docker daemon answered %s: %s", response.Status, bytes.TrimSpace(reason))
	}
	return read(response.Body)
}

func decodeInto[T any](target *T) func(io.Reader) error {
	return func(body io.Reader) error {
		return json.NewDecoder(io.LimitReader(body, maxDockerReply)).Decode(target)
	}
}

// demultiplex joins standard output and error, which Docker sends in frames
// whose eight-byte header ends with their length.
func demultiplex(output io.Writer, stream io.Reader) error {
	for {
		var header [8]byte
		if _, err := io.ReadFull(stream, header[:]); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if _, err := io.CopyN(output, stream, int64(binary.BigEndian.Uint32(header[4:]))); err != nil {
			return err
		}
	}
}
