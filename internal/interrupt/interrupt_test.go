//go:build unix

package interrupt

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

const inChild = "LEGATE_TEST_INTERRUPT_CHILD"

func TestAnEchoIsIgnoredAndALaterSignalKills(t *testing.T) {
	if os.Getenv(inChild) != "" {
		terminate := func() { _ = syscall.Kill(os.Getpid(), syscall.SIGTERM) }
		ctx, cancel := Context(t.Context())
		terminate()
		<-ctx.Done()
		cancel()
		terminate()
		time.Sleep(2 * echoTime)
		fmt.Print("outlived the echo of ", Signal(ctx))
		terminate()
		time.Sleep(10 * time.Second)
		return
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run="+t.Name())
	child.Env = append(os.Environ(), inChild+"=1")
	output, err := child.Output()
	if string(output) != "outlived the echo of terminated" || fmt.Sprint(err) != "signal: terminated" {
		t.Errorf("the process said %q and ended with %v", output, err)
	}
}

func TestACancelledContextHasNoSignal(t *testing.T) {
	ctx, cancel := Context(t.Context())
	if cancel(); ctx.Err() == nil || Signal(ctx) != nil {
		t.Errorf("the context ended with %v, by the signal %v", ctx.Err(), Signal(ctx))
	}
}
