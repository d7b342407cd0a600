package workload

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/legate-mesh/legate/internal/child"
	"github.com/legate-mesh/legate/internal/jobspec"
	"github.com/legate-mesh/legate/internal/retry"
)

// A task is one command of an allocation, through all its restarts.
type task struct {
	spec    jobspec.Task
	label   string
	program string
	env     environment
	output  *output
	log     *slog.Logger

	process *child.Process // nil between runs
	flush   func()         // writes the process's last line, if that has no end
}

// taskFailure is a task that has no restart left.
type taskFailure struct {
	label  string
	status int
}

func (f *taskFailure) Error() string {
	return fmt.Sprintf("task %q exited with status %d, and its restart policy allows no more attempts", f.label, f.status)
}

func (t *task) secretsDir() string { return filepath.Join(t.spec.Dir, jobspec.SecretsDir) }

// addOwnEnvironment comes last, so that the job's env wins, and can refer to all the rest.
func (t *task) addOwnEnvironment() {
	t.env["PWD"] = t.spec.WorkDir
	given := maps.Clone(t.env)
	for name, value := range t.spec.Env {
		t.env[name] = jobspec.Expand(value, given)
	}
}

func (t *task) expand(words []string) []string {
	expanded := make([]string, len(words))
	for i, word := range words {
		expanded[i] = jobspec.Expand(word, t.env)
	}
	return expanded
}

func (t *task) start() (err error) {
	stdout, stderr := t.output.writers(t.label)
	t.process, err = child.Start(&exec.Cmd{
		Path: t.program, Args: append([]string{t.program}, t.expand(t.spec.Args)...),
		Dir: t.spec.WorkDir, Env: t.env.list(), Stdout: stdout, Stderr: stderr,
	})
	if err != nil {
		return fmt.Errorf("%s: task %q cannot start: %w", t.spec.Where, t.spec.Name, err)
	}
	t.flush = func() {
		stdout.flush()
		stderr.flush()
	}
	return nil
}

// supervise restarts the task as its policy says. It returns nil when the task
// has finished with status 0, or when ctx ends, which leaves it running.
func (t *task) supervise(ctx context.Context) error {
	budget := restartBudget{policy: t.spec.Restart, since: time.Now()}
	for ctx.Err() == nil {
		status := statusCannotRun
		if t.process != nil {
			select {
			case <-ctx.Done():
				return nil
			case <-t.process.Done():
				status = t.reap()
			}
		}
		if status == 0 {
			t.log.Info("the task has finished")
			return nil
		}
		delay, allowed := budget.spend(time.Now())
		if !allowed {
			t.log.Error("the task has failed for good; stopping the rest of its instance", "status", status)
			return &taskFailure{label: t.label, status: status}
		}
		t.log.Warn("the task failed, and will be started again", "status", status, "after", delay)
		if !retry.Sleep(ctx, delay) {
			return nil
		}
		if err := t.start(); err != nil {
			t.log.Warn("cannot start the task again", "error", err)
		}
	}
	return nil
}

// reap kills the process, or what it left running, and returns its status.
func (t *task) reap() int {
	t.process.Signal(syscall.SIGKILL)
	status := t.process.Status()
	t.flush()
	t.process = nil
	return status
}

// stop sends the task's kill_signal, or else the one that stopped the job, and waits for its kill_timeout.
func (t *task) stop(received syscall.Signal, hurry <-chan struct{}) {
	if t.process == nil {
		return
	}
	if received != syscall.SIGINT {
		received = syscall.SIGTERM // many programs take a hang-up for a reload
	}
	t.process.Signal(cmp.Or(t.spec.KillSignal, received))
	select {
	case <-t.process.Done():
	case <-hurry:
	case <-time.After(t.spec.KillTimeout):
		t.log.Warn("killing the task: its kill_timeout has passed", "timeout", t.spec.KillTimeout)
	}
	t.reap()
}
