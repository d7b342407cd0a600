//go:build unix

package check

import (
	"os/exec"
	"syscall"
)

// cancelWithChildren gives cmd a process group, so that a timeout also ends what it started.
func cancelWithChildren(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
