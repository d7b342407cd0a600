package child

import (
	"cmp"
	"os/exec"
	"syscall"
)

// Shell returns the command that runs line in the user's shell.
func Shell(getenv func(string) string, line string) *exec.Cmd {
	return exec.Command(cmp.Or(getenv("SHELL"), "cmd"), "/C", line)
}

// Signal kills the command: Windows can send it nothing gentler.
func (p *Process) Signal(syscall.Signal) { _ = p.cmd.Process.Kill() }

func attributes(bool) *syscall.SysProcAttr { return nil }
