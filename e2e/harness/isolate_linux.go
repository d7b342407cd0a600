package harness

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"
)

// isolatedLimit ends an isolated test that hangs, with its goroutines shown.
const isolatedLimit = 5 * time.Minute

// The shell stays as process 1, so that orphans are reaped. Nomad would make
// cgroups of the host's if it could see them.
const prepareNamespaces = `PATH=$PATH:/usr/sbin:/sbin ip link set lo up && mount -t tmpfs tmpfs /sys/fs/cgroup && "$@"; exit $?`

// Isolated runs body in a second copy of the test binary, in user, network, PID
// and mount namespaces of its own. Only loopback exists there and every port is
// free, and when body ends the kernel kills whatever it left running.
//
// What a top-level test does before this call, it does twice: once on each side.
func Isolated(t *testing.T, body func(t *testing.T)) {
	t.Helper()
	IsolatedFor(t, isolatedLimit, body)
}

// IsolatedFor is Isolated with a time limit of the caller's.
func IsolatedFor(t *testing.T, limit time.Duration, body func(t *testing.T)) {
	t.Helper()
	if isolated() {
		requireOnlyLoopback(t)
		body(t)
		return
	}
	self, err := os.Executable()
	Check(t, err)
	// Programs put sockets here, and the test's own directory has too long a name for those.
	scratch, err := os.MkdirTemp("", "ns")
	Check(t, err)
	defer func() { Check(t, os.RemoveAll(scratch)) }()

	cmd := exec.CommandContext(t.Context(), Tool(t, "unshare"),
		"--user", "--map-user=1000", "--map-group=1000", "--keep-caps", "--net", "--pid", "--fork", "--kill-child", "--mount-proc",
		"sh", "-c", prepareNamespaces, "sh",
		self, "-test.v", "-test.run=^"+regexp.QuoteMeta(t.Name())+"$", fmt.Sprint("-test.timeout=", limit))
	cmd.Env = append(cleanEnvironment(), sharedBuildVariable+"="+buildDir, BinaryVariable+"="+Binary(t), "TMPDIR="+scratch)
	cmd.SysProcAttr = processAttributes()
	var log output
	cmd.Stdout = io.MultiWriter(&log, &margin{to: t.Output()})
	cmd.Stderr = cmd.Stdout
	if err := cmd.Run(); err != nil || !strings.Contains(log.String(), "--- PASS: "+t.Name()+" ") {
		t.Fatalf("it did not pass in its namespaces (%v)", err)
	}
}

// margin marks the copy's lines, so that the go command does not take them for this test's.
type margin struct {
	to      io.Writer
	midLine bool
}

func (m *margin) Write(p []byte) (int, error) {
	for line := range strings.Lines(string(p)) {
		if !m.midLine {
			line = "| " + line
		}
		m.midLine = !strings.HasSuffix(line, "\n")
		if _, err := io.WriteString(m.to, line); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

func requireOnlyLoopback(t *testing.T) {
	t.Helper()
	interfaces, err := net.Interfaces()
	Check(t, err)
	for _, each := range interfaces {
		if each.Flags&net.FlagUp != 0 && each.Flags&net.FlagLoopback == 0 {
			t.Fatalf("%s is set, but the interface %s is up: unset it", sharedBuildVariable, each.Name)
		}
	}
}
