//go:build unix

package child

import (
	"cmp"
	"os/exec"
	"syscall"
)

// Shell returns the command that runs line in the user's shell.
func Shell(getenv func(string) string, line string) *exec.Cmd {
	return exec.Command(cmp.Or(getenv("SHELL"), "/bin/sh"), "-c", line) // it is the user's own command, and Process ends it
}

// Signal sends a signal to the command and to what it has started.
func (p *Process) Signal(signal syscall.Signal) {
	if p.grouped {
		_ = syscall.Kill(-p.cmd.Process.Pid, signal)
	} else {
		_ = p.cmd.Process.Signal(signal)
	}
}
