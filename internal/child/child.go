// Package child runs a user's command under this process: signals reach all that
// it has started, and on Linux it does not outlive this process.
package child

import (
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

// Done is closed when the command has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for the command, and returns what exec.Cmd's Wait does.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Status waits for the command, and returns its exit status as a shell reports it.
func (p *Process) Status() int {
	<-p.done
	if status, ok := p.cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return StatusOf(status.Signal())
	}
	return p.cmd.ProcessState.ExitCode()
}

// StatusOf returns the exit status of a command that a signal has ended.
func StatusOf(signal syscall.Signal) int { return 128 + int(signal) }

// AsksToStop reports whether a signal is one by which a user ends a program.
func AsksToStop(signal syscall.Signal) bool {
	return signal == syscall.SIGINT || signal == syscall.SIGTERM || signal == syscall.SIGHUP || signal == syscall.SIGQUIT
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
