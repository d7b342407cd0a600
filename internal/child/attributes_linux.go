package child

import "syscall"

func attributes(grouped bool) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: grouped, Pdeathsig: syscall.SIGTERM}
}
