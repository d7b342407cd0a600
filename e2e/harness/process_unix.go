//go:build unix

package harness

import (
	"errors"
	"os"
	"syscall"
)

func killGroup(leader *os.Process) { _ = syscall.Kill(-leader.Pid, syscall.SIGKILL) }

// Pause freezes the process, as a long stall or a suspended machine would. It
// returns once every thread has stopped, which is some time after the signal.
func (p *Process) Pause() {
	p.t.Helper()
	if p.paused {
		return
	}
	p.paused = true
	p.Signal(syscall.SIGSTOP)
	var status syscall.WaitStatus
	err := error(syscall.EINTR)
	for errors.Is(err, syscall.EINTR) {
		_, err = syscall.Wait4(p.PID(), &status, syscall.WUNTRACED, nil)
	}
	if err != nil || status.Exited() || status.Signaled() {
		p.t.Fatalf("%s did not pause: status %#x, %v", p.name, status, err)
	}
}

// Resume undoes Pause.
func (p *Process) Resume() {
	p.t.Helper()
	p.paused = false
	p.Signal(syscall.SIGCONT)
}
