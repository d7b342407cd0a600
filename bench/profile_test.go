//go:build bench

package bench

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/legate-mesh/legate/e2e/harness"
)

// subject is a process of Legate's that serves Go's profiles.
type subject struct{ name, address, token string }

// profileKind is a route under /debug/pprof, and the extension of its file.
type profileKind string

const (
	cpuProfile  profileKind = "profile" // over -span
	heapProfile profileKind = "heap"
)

func agentsOf(cluster *harness.Cluster) (subjects []subject) {
	for _, a := range cluster.Agents() {
		if a.Binary == "" {
			subjects = append(subjects, subject{a.Name, a.HTTPAddr(), a.Token})
		}
	}
	return subjects
}

// profile starts to record the subjects, if that was asked for.
func profile(t *testing.T, subjects []subject, kind profileKind) (wait func()) {
	var group errgroup.Group
	if *profiles != "" {
		for _, s := range subjects {
			group.Go(func() error { return s.save(t, kind) })
		}
	}
	return func() { harness.Check(t, group.Wait()) }
}

func (s subject) save(t *testing.T, kind profileKind) error {
	query := "gc=1"
	if kind == cpuProfile {
		query = fmt.Sprintf("seconds=%.0f", span.Seconds())
	}
	r, err := http.NewRequestWithContext(t.Context(), http.MethodGet, fmt.Sprintf("http://%s/debug/pprof/%s?%s", s.address, kind, query), nil)
	if err != nil {
		return err
	}
	r.Header.Set("X-Consul-Token", s.token)
	r.Close = true
	response, err := new(http.Transport).RoundTrip(r)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	recorded, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("profiling %s: %s: %.200s", s.name, response.Status, recorded)
	}
	name := fmt.Sprintf("%s-%s.%s", strings.ReplaceAll(t.Name(), "/", "-"), s.name, kind)
	if err := os.MkdirAll(*profiles, 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(*profiles, name), recorded, 0o600)
}
