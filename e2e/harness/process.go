package harness

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// A Command is a program to run.
type Command struct {
	Path  string // empty: the legate binary
	Args  []string
	Env   []string // added to the test's own, from which LEGATE_*, CONSUL_* and proxy settings are removed
	Dir   string
	Stdin string
}

// A Process is a started Command.
type Process struct {
	t              testing.TB
	name           string
	cmd            *exec.Cmd
	stdout, stderr output
	both           output
	exited         chan struct{}
	paused         bool
}

// Start starts a command, which is killed when the test ends.
func Start(t testing.TB, c Command) *Process {
	t.Helper()
	if c.Path == "" {
		c.Path = Binary(t)
	}
	p := &Process{t: t, cmd: exec.Command(c.Path, c.Args...), exited: make(chan struct{})}
	p.name = fmt.Sprintf("%.150s", filepath.Base(c.Path)+" "+strings.Join(c.Args, " "))
	p.cmd.Dir = c.Dir
	p.cmd.Env = append(cleanEnvironment(), c.Env...)
	p.cmd.Stdin = strings.NewReader(c.Stdin)
	p.cmd.Stdout = io.MultiWriter(&p.stdout, &p.both)
	p.cmd.Stderr = io.MultiWriter(&p.stderr, &p.both)
	p.cmd.SysProcAttr = processAttributes()
	p.cmd.WaitDelay = 2 * time.Second // a child that outlives it may hold its pipes
	if err := p.cmd.Start(); err != nil {
		t.Fatalf("starting %s: %v", p.name, err)
	}
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(p.finish)
	return p
}

func cleanEnvironment() []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		return strings.HasPrefix(name, "LEGATE_") || strings.HasPrefix(name, "CONSUL_") || strings.HasSuffix(name, "_PROXY")
	})
	return append(env, "CHECKPOINT_DISABLE=1")
}

func (p *Process) finish() {
	wasRunning := !p.Exited()
	p.Kill()
	log := p.Log()
	for _, sign := range []string{"\npanic: ", "\nfatal error: ", "WARNING: DATA RACE", "http: panic serving"} {
		if at := strings.Index("\n"+log, sign); at >= 0 {
			p.t.Errorf("%s crashed:\n%.6000s", p.name, log[at:])
			return
		}
	}
	if p.t.Failed() && log != "" && (wasRunning || p.cmd.ProcessState.ExitCode() != 0) {
		p.t.Logf("the end of the output of %s:\n%s", p.name, tail(log))
	}
}

// PID returns the process's ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Log returns standard output and standard error so far, as they arrived.
func (p *Process) Log() string { return p.both.String() }

// Stdout returns standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns standard error so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// WaitLog waits until Log contains text.
func (p *Process) WaitLog(text string) {
	p.t.Helper()
	p.await(fmt.Sprintf("%q in the output", text), func() error {
		if !strings.Contains(p.Log(), text) {
			return fmt.Errorf("%s has not written it", p.name)
		}
		return nil
	})
}

// WaitListening waits until address accepts a TCP connection.
func (p *Process) WaitListening(address string) {
	p.t.Helper()
	p.await("a listener on "+address, func() error {
		if !Listening(address) {
			return fmt.Errorf("%s has not opened it", p.name)
		}
		return nil
	})
}

// await is Eventually, but gives up at once if the process exits.
func (p *Process) await(what string, check func() error) {
	p.t.Helper()
	Eventually(p.t, what, func() error {
		p.t.Helper()
		exited := p.Exited()
		err := check()
		if err != nil && exited {
			p.t.Fatalf("%s exited (%v) before %s:\n%s", p.name, p.cmd.ProcessState, what, tail(p.Log()))
		}
		return err
	})
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Signal sends a signal to the process alone.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatalf("sending %v to %s: %v", signal, p.name, err)
	}
}

// Wait waits for the process to end, and returns its status, or -1 if a signal ended it.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.t.Fatalf("%s still runs after %v", p.name, Patience)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM and returns the exit status.
func (p *Process) Stop() int {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Kill is kill -9 for the process and its children. It returns once the process has gone.
func (p *Process) Kill() {
	if !p.Exited() {
		killGroup(p.cmd.Process)
		<-p.exited
	}
}
