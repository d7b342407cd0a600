package harness

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A Result is what a finished command left.
type Result struct {
	Stdout, Stderr string
	Status         int

	t    testing.TB
	name string
}

// Run runs a command to its end.
func Run(t testing.TB, c Command) Result {
	t.Helper()
	p := Start(t, c)
	status := p.Wait()
	return Result{Stdout: p.Stdout(), Stderr: p.Stderr(), Status: status, t: t, name: p.name}
}

// CLI runs legate with args, and no agent named.
func CLI(t testing.TB, args ...string) Result {
	t.Helper()
	return Run(t, Command{Args: args})
}

// OK requires status 0, and returns standard output without the space around it.
func (r Result) OK() string {
	r.t.Helper()
	if r.Status != 0 {
		r.t.Fatalf("%s exited with %d:\n%s%s", r.name, r.Status, r.Stdout, r.Stderr)
	}
	return strings.TrimSpace(r.Stdout)
}

// Fails requires the status, and each of the texts somewhere in the output.
func (r Result) Fails(status int, texts ...string) {
	r.t.Helper()
	if r.Status != status {
		r.t.Fatalf("%s exited with %d, want %d:\n%s%s", r.name, r.Status, status, r.Stdout, r.Stderr)
	}
	for _, text := range texts {
		if !strings.Contains(r.Stdout+r.Stderr, text) {
			r.t.Fatalf("%s did not say %q:\n%s%s", r.name, text, r.Stdout, r.Stderr)
		}
	}
}

// WriteFile writes a file with that name in a new directory of the test's, and returns its path.
func WriteFile(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	Check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
