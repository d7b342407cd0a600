package cli

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/legate-mesh/legate/internal/child"
)

const (
	// lockStopGrace is how long the command has between SIGTERM and SIGKILL.
	lockStopGrace = 5 * time.Second
	// exitChildFailed is the status under -child-exit-code.
	exitChildFailed = 2
)

type lockFlags struct {
	agent                                    *AgentFlags
	terms                                    lockTerms
	childExitCode, passStdin, shell, verbose bool
}

func lockCommands() []Command {
	return []Command{{
		Name:     "lock",
		Synopsis: "Run a command while holding a lock, or a semaphore's slot",
		Args:     "PREFIX COMMAND...",
		Help: `The lock is the key PREFIX/.lock. The command gets CONSUL_LOCK_HELD=true. If the lock is lost,
			or cannot be renewed for 15 s, the command gets SIGTERM, and SIGKILL 5 s later; the status is then 1.`,
		Example: "legate lock jobs/backup ./backup.sh\n# At most three at once:\nlegate lock -n 3 jobs/deploy ./deploy.sh",
		Setup: func(f *Flags) Action {
			l := lockFlags{agent: f.Cluster()}
			f.IntVar(&l.terms.limit, "n", 1, "The `number` of holders at once. Above 1 it is a semaphore.")
			f.StringVar(&l.terms.name, "name", "", "The session's `name`. Default: one made from the command.")
			f.DurationVar(&l.terms.timeout, "timeout", 0, "Give up after waiting this long for the lock. Default: never.")
			f.DurationVar(&l.terms.timeout, "try", 0, "An older name for -timeout.")
			f.IntVar(&l.terms.monitorRetries, "monitor-retry", 3, "The `number` of failed looks at the lock, a second apart, before it counts as lost.")
			f.BoolVar(&l.childExitCode, "child-exit-code", false, "Exit with status 2 if the command fails.")
			f.BoolVar(&l.passStdin, "pass-stdin", false, "Give the command this standard input.")
			f.BoolVar(&l.shell, "shell", true, "Run the command with $SHELL.")
			f.BoolVar(&l.verbose, "verbose", false, "Print each step.")
			return l.run
		},
	}}
}

func (l *lockFlags) run(ctx context.Context, c *Console, args []string) error {
	words := args[1:]
	switch l.terms.prefix = keyArgument(args); {
	case l.terms.limit < 1:
		return Failf(1, "Lock holder limit must be positive")
	case l.terms.timeout < 0:
		return Failf(1, "Timeout must be positive")
	case l.terms.monitorRetries < 0:
		return Failf(1, "Number for 'monitor-retry' must be >= 0")
	case l.terms.name == "":
		l.terms.name = fmt.Sprintf("Consul lock for '%s' at '%s'", strings.Join(words, " "), l.terms.prefix)
	}
	config, err := l.agent.Config()
	if err != nil {
		return err
	}
	// A second signal must not kill this process: the command would run on without the lock.
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()

	l.step(c, "Setting up "+l.terms.String())
	l.step(c, "Attempting lock acquisition")
	held, err := acquireLock(ctx, *config, l.terms)
	if err != nil {
		return err
	}
	outcome := l.runChild(ctx, c, words, held.Lost())
	if err := held.Release(); err == nil {
		l.step(c, "Cleanup succeeded")
	} else if outcome == nil {
		return Failf(1, "Lock release failed: %v", err)
	}
	return outcome
}

func (l *lockFlags) runChild(ctx context.Context, c *Console, words []string, lost <-chan struct{}) error {
	cmd := exec.Command(words[0], words[1:]...) // it is the user's own command, and package child ends it
	if l.shell {
		cmd = child.Shell(c.Getenv, strings.Join(words, " "))
	}
	cmd.Env = append(os.Environ(), "CONSUL_LOCK_HELD=true")
	cmd.Stdout, cmd.Stderr = c.Out, c.Err
	if l.passStdin {
		cmd.Stdin = c.In
	}
	l.step(c, "Starting handler")
	process, err := child.Start(cmd)
	if err != nil {
		return Failf(l.failureStatus(1), "Error starting handler: %v", err)
	}
	select {
	case <-lost:
		process.Stop(lockStopGrace)
		return Failf(l.failureStatus(1), "Lock lost, killed the child")
	case <-ctx.Done():
		process.Stop(lockStopGrace)
		l.step(c, "Shutdown triggered, killed the child")
	case <-process.Done():
		l.step(c, "Child terminated, releasing lock")
	}
	if err := process.Wait(); err != nil {
		return Failf(l.failureStatus(0), "Error running handler: %v", err)
	}
	return nil
}

func (l *lockFlags) failureStatus(otherwise int) int {
	if l.childExitCode {
		return exitChildFailed
	}
	return otherwise
}

func (l *lockFlags) step(c *Console, line string) {
	if l.verbose {
		c.Println(line)
	}
}
