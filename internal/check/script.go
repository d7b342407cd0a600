package check

import (
	"cmp"
	"context"
	"errors"
	"os/exec"
	"time"

	"github.com/legate-mesh/legate/internal/model"
)

// outputGrace is how long a finished script's children may keep its output open.
const outputGrace = time.Second

// probeScript runs Args as they are, with no shell.
func probeScript(ctx context.Context, def *model.CheckDefinition, settings Settings) (Result, error) {
	output := &tail{limit: settings.OutputLimit(def)}
	cmd := exec.CommandContext(ctx, def.Args[0], def.Args[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = output, output, outputGrace
	cmd.Dir, cmd.Env = settings.ScriptDir, settings.ScriptEnv
	cancelWithChildren(cmd)

	err := cmd.Run()
	switch {
	case cmd.ProcessState == nil:
		return Result{}, err
	case cmd.ProcessState.Exited() && (err == nil || ctx.Err() == nil):
		return exitResult(cmd.ProcessState.ExitCode(), output), nil
	default:
		return Result{}, errors.New(cmp.Or(output.String(), cmd.ProcessState.String()))
	}
}

// exitResult follows Nagios plugins: 0 passes, 1 warns and the rest are critical.
func exitResult(code int, output *tail) Result {
	switch code {
	case 0:
		return Result{model.Passing, output.String()}
	case 1:
		return Result{model.Warning, output.String()}
	default:
		return Result{model.Critical, output.String()}
	}
}
