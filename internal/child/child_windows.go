package child

import (
	"cmp"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

// Relayed are the signals that a program which wraps a command passes on to it.
var Relayed = []os.Signal{syscall.SIGINT, syscall.SIGTERM}

// SignalNamed returns the signal with a name such as "SIGTERM", or 0.
func SignalNamed(name string) syscall.Signal {
	return map[string]syscall.Signal{
		"SIGINT": syscall.SIGINT, "SIGTERM": syscall.SIGTERM, "SIGHUP": syscall.SIGHUP, "SIGQUIT": syscall.SIGQUIT, "SIGKILL": syscall.SIGKILL,
	}[strings.ToUpper(name)]
}

// Shell returns the command that runs line in the user's shell.
func Shell(getenv func(string) string, line string) *exec.Cmd {
	return exec.Command(cmp.Or(getenv("SHELL"), "cmd"), "/C", line)
}

// Signal kills the command: Windows can send it nothing gentler.
func (p *Process) Signal(syscall.Signal) { _ = p.cmd.Process.Kill() }

// Relay passes on a signal that this process got. The console sends Ctrl-C to the command itself.
func (p *Process) Relay(signal syscall.Signal) {
	if signal != syscall.SIGINT {
		p.Signal(signal)
	}
}

func isTerminal(*exec.Cmd) bool { return false }

func attributes(bool) *syscall.SysProcAttr { return nil }
