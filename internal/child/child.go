// Package child runs a user's command under this process: signals reach all that
// it has started, and on Linux it does not outlive this process.
package child

import (
	"os"
	"os/exec"
	"syscall"
	"time"
)

// A Process is a command that has been started.
type Process struct {
	cmd     *exec.Cmd
	grouped bool
	done    chan struct{}
	err     error
}

// Start starts cmd in a process group of its own, unless its input is a
// terminal, which only the foreground group may read.
func Start(cmd *exec.Cmd) (*Process, error) {
	p := &Process{cmd: cmd, grouped: !isTerminal(cmd), done: make(chan struct{})}
	cmd.SysProcAttr = attributes(p.grouped)
	cmd.WaitDelay = time.Second // what it left running may hold its pipes
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(p.done)
		p.err = cmd.Wait()
	}()
	return p, nil
}

func isTerminal(cmd *exec.Cmd) bool {
	file, ok := cmd.Stdin.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}

// Done is closed when the command has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for the command, and returns what exec.Cmd's Wait does.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Stop sends SIGTERM, and kills whatever is left once the command has exited or
// grace has passed. It returns when the command has gone.
func (p *Process) Stop(grace time.Duration) {
	p.Signal(syscall.SIGTERM)
	select {
	case <-p.done:
	case <-time.After(grace):
	}
	p.Signal(syscall.SIGKILL)
	<-p.done
}
