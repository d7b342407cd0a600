package harness

import "syscall"

// The death signal covers a test binary that times out or is killed, and so runs no cleanup.
func processAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
