// Package harness runs the real legate binary for end-to-end tests: agents on
// addresses of their own, clusters, CLI commands and other programs. Whatever a
// test starts is killed when it ends, and its log is shown if the test failed.
package harness

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// BinaryVariable names a binary to test in place of a fresh build, such as one built with -race.
const BinaryVariable = "E2E_BINARY"

// parallelTests is more than a small machine has cores: these tests mostly wait.
const parallelTests = "6"

// sharedBuildVariable gives the copy of a test that Isolated starts its parent's buildDir.
const sharedBuildVariable = "E2E_ISOLATED_BUILD"

var (
	buildDir string
	building sync.Mutex
)

func isolated() bool { return os.Getenv(sharedBuildVariable) != "" }

// Main is the TestMain of a package that uses the harness.
func Main(m *testing.M) {
	if isolated() {
		buildDir = os.Getenv(sharedBuildVariable)
		os.Exit(m.Run())
	}
	var err error
	if buildDir, err = os.MkdirTemp("", "legate-e2e-"); err == nil {
		// The command line is parsed later, so -parallel still wins.
		err = flag.Set("test.parallel", parallelTests)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	status := m.Run()
	_ = os.RemoveAll(buildDir)
	os.Exit(status)
}

// Binary returns the path of the legate binary, which the first call builds.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Example builds the programs in examples/NAME, once, and returns the directory that has them.
func Example(t testing.TB, name string) string {
	t.Helper()
	building.Lock()
	defer building.Unlock()
	dir := filepath.Join(buildDir, "examples", name)
	if _, err := os.Stat(dir); err != nil {
		Check(t, goBuild(Root(t), dir+string(filepath.Separator), "./examples/"+name+"/..."))
	}
	return dir
}

// Root returns the repository's top directory.
func Root(t testing.TB) string {
	t.Helper()
	root, err := moduleRoot()
	if err != nil {
		t.Fatal(err)
	}
	return root
}

// Tool returns the path of an outside program: the one that
// scripts/install-tools put under .tools, or else the one on PATH.
func Tool(t testing.TB, name string) string {
	t.Helper()
	for _, candidate := range []string{filepath.Join(Root(t), ".tools", "bin", name), name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	t.Fatalf("%s is not installed: run scripts/install-tools", name)
	return ""
}

var moduleRoot = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("finding the module: %w", err)
	}
	return filepath.Dir(strings.TrimSpace(string(out))), nil
})

var build = sync.OnceValues(func() (string, error) {
	if path := os.Getenv(BinaryVariable); path != "" {
		_, err := os.Stat(path)
		return path, err
	}
	if buildDir == "" {
		return "", fmt.Errorf("call harness.Main from TestMain")
	}
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	if err := touchSources(root); err != nil {
		return "", err
	}
	path := filepath.Join(buildDir, "legate")
	return path, goBuild(root, path, "./cmd/legate")
})

func goBuild(root, output, packages string) error {
	cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-w", "-o", output, packages)
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building %s: %w\n%s", packages, err, out)
	}
	return nil
}

// touchSources makes the go command's test cache depend on the binary's
// sources. It notes the directories that a test lists, with each file's time.
func touchSources(root string) error {
	for _, dir := range []string{"cmd", "connect", "examples", "internal", "go.mod"} {
		err := filepath.WalkDir(filepath.Join(root, dir), func(string, fs.DirEntry, error) error { return nil })
		if err != nil {
			return err
		}
	}
	return nil
}
