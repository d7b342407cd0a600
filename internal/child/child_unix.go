//go:build unix

package child

import (
	"cmp"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Relayed are the signals that a program which wraps a command passes on to it.
var Relayed = []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGWINCH}

// SignalNamed returns the signal with a name such as "SIGTERM", or 0.
func SignalNamed(name string) syscall.Signal { return unix.SignalNum(strings.ToUpper(name)) }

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

// Relay passes on a signal that this process got, unless it is one that the
// terminal sends to the command as well: a second Ctrl-C often means "at once".
func (p *Process) Relay(signal syscall.Signal) {
	fromKeyboard := signal == syscall.SIGINT || signal == syscall.SIGQUIT || signal == syscall.SIGWINCH
	if group, ok := foregroundGroup(p.cmd); ok && fromKeyboard && group == syscall.Getpgrp() {
		return
	}
	// The command alone decides what a reload or the like means for its workers.
	if signal == syscall.SIGINT || signal == syscall.SIGTERM || signal == syscall.SIGQUIT {
		p.Signal(signal)
	} else {
		_ = p.cmd.Process.Signal(signal)
	}
}

func isTerminal(cmd *exec.Cmd) bool {
	_, ok := foregroundGroup(cmd)
	return ok
}

// foregroundGroup works only if the command's input is this session's terminal.
func foregroundGroup(cmd *exec.Cmd) (group int, ok bool) {
	file, ok := cmd.Stdin.(*os.File)
	if !ok {
		return 0, false
	}
	group, err := unix.IoctlGetInt(int(file.Fd()), unix.TIOCGPGRP)
	return group, err == nil
}
