package watcher

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"time"

	"github.com/legate-mesh/legate/internal/child"
	"github.com/legate-mesh/legate/internal/config"
)

const (
	maxHandlerOutput   = 4 << 10
	stopGrace          = time.Second
	defaultHTTPTimeout = 10 * time.Second
)

// Run runs cmd with the result's JSON on its standard input and the index in
// its environment. If ctx ends first, it stops cmd and all that it started.
func (r Result) Run(ctx context.Context, cmd *exec.Cmd) error {
	index := strconv.FormatUint(r.Index, 10)
	cmd.Stdin = bytes.NewReader(r.JSON)
	cmd.Env = append(os.Environ(), "CONSUL_INDEX="+index, "LEGATE_INDEX="+index)
	process, err := child.Start(cmd)
	if err != nil {
		return err
	}
	select {
	case <-process.Done():
	case <-ctx.Done():
		process.Stop(stopGrace)
	}
	// A handler may well start a daemon, which keeps the output open.
	if err := process.Wait(); !errors.Is(err, exec.ErrWaitDelay) {
		return err
	}
	return nil
}

// handle gives a result to the watch's handler, and returns the start of what that answered.
func handle(ctx context.Context, watch *config.Watch, result Result) (output string, err error) {
	if watch.HandlerType == "http" {
		return post(ctx, &watch.HTTP, result)
	}
	cmd := child.Shell(os.Getenv, watch.Handler)
	if len(watch.Args) > 0 {
		cmd = exec.Command(watch.Args[0], watch.Args[1:]...) //nolint:gosec,noctx // the operator's own command, which Run ends
	}
	kept := new(head)
	cmd.Stdout, cmd.Stderr = kept, kept
	err = result.Run(ctx, cmd)
	return string(bytes.TrimSpace(*kept)), err
}

// head keeps the start of what is written to it.
type head []byte

func (h *head) Write(data []byte) (int, error) {
	*h = append(*h, data[:min(len(data), maxHandlerOutput-len(*h))]...)
	return len(data), nil
}

func post(ctx context.Context, target *config.HTTPHandler, result Result) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(target.Timeout, defaultHTTPTimeout))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, cmp.Or(target.Method, http.MethodPost), target.Path, bytes.NewReader(result.JSON))
	if err != nil {
		return "", withoutURL(err)
	}
	for name, values := range target.Header {
		for _, value := range values {
			request.Header.Add(name, value)
		}
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	request.Header.Set("Content-Type", cmp.Or(request.Header.Get("Content-Type"), "application/json"))
	request.Header.Set("X-Consul-Index", strconv.FormatUint(result.Index, 10))
	client := http.Client{Transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true,
		TLSClientConfig: &tls.Config{InsecureSkipVerify: target.TLSSkipVerify}, //nolint:gosec // only if the operator asks
	}}
	response, err := client.Do(request)
	if err != nil {
		return "", withoutURL(err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxHandlerOutput))
	if response.StatusCode/100 != 2 {
		err = fmt.Errorf("the handler answered %s", response.Status)
	}
	return string(bytes.TrimSpace(body)), err
}

// withoutURL keeps a webhook's address, which is often its secret, out of the log.
func withoutURL(err error) error {
	if located, ok := errors.AsType[*url.Error](err); ok {
		return located.Err
	}
	return err
}
