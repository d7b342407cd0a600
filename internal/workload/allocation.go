package workload

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/legate-mesh/legate/internal/jobspec"
)

// An allocation is one instance of a group: its tasks stand and fall together.
type allocation struct {
	runner   *runner
	group    *jobspec.Group
	at       jobspec.Placement
	services []jobspec.Service
	tasks    []*task

	members []*member // for the first services, as far as setUp came
}

func (a *allocation) task(name string) *task {
	return a.tasks[slices.IndexFunc(a.tasks, func(t *task) bool { return t.spec.Name == name })]
}

// setUp makes the directories, joins the services and completes the tasks' environments.
func (a *allocation) setUp(ctx context.Context) error {
	dirs := []string{filepath.Join(a.at.Dir, jobspec.SharedDir)}
	for _, t := range a.tasks {
		dirs = append(dirs, filepath.Join(t.spec.Dir, jobspec.LocalDir), t.secretsDir())
	}
	for _, dir := range dirs {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	for _, s := range a.services {
		if err := a.join(ctx, s); err != nil {
			return err
		}
	}
	for _, t := range a.tasks {
		t.addOwnEnvironment()
	}
	return nil
}

func (a *allocation) join(ctx context.Context, s jobspec.Service) error {
	wantToken := s.Definition.HasSidecar() || s.Native() && !environment(a.task(s.Task).spec.Env).setsToken()
	m, err := a.runner.join(ctx, s.Definition, wantToken)
	if err != nil {
		return err
	}
	a.members = append(a.members, m)
	a.runner.Log.Info("registered a service", "id", s.Definition.ID, "address", s.Definition.Address, "port", s.Definition.Port)
	if !s.Native() {
		return nil
	}
	t := a.task(s.Task)
	identity, err := a.runner.identityOf(m, wantToken, func() (string, error) { return t.secretsDir(), nil })
	maps.Copy(t.env, identity)
	return err
}

// supervise keeps the tasks running until ctx ends, one of them fails for good,
// or all have finished. It then takes down all that setUp and start made.
func (a *allocation) supervise(ctx context.Context, hurry <-chan struct{}) error {
	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var tasks sync.WaitGroup
	for _, t := range a.tasks {
		tasks.Go(func() {
			stopScripts := a.runScripts(t)
			err := t.supervise(running)
			stopScripts()
			if err != nil {
				fail(err)
			}
			a.withdraw(func(s jobspec.Service) bool { return s.Task == t.spec.Name })
		})
	}
	tasks.Wait()

	// Callers are turned away first, and the tasks keep their identity until they have gone.
	a.withdraw(func(jobspec.Service) bool { return true })
	request, _ := errors.AsType[stopRequest](context.Cause(ctx))
	for _, t := range a.tasks {
		tasks.Go(func() { t.stop(request.signal, hurry) })
	}
	tasks.Wait()
	for _, m := range a.members {
		m.close()
	}
	if failure, failed := errors.AsType[*taskFailure](context.Cause(running)); failed {
		return failure
	}
	return nil
}

func (a *allocation) withdraw(goes func(jobspec.Service) bool) {
	for i, m := range a.members {
		if goes(a.services[i]) {
			m.withdraw()
		}
	}
}

// runScripts runs the script checks of a task until the returned function is called.
func (a *allocation) runScripts(t *task) (stop func()) {
	return inBackground(func(ctx context.Context) {
		var checks sync.WaitGroup
		for _, s := range a.services[:len(a.members)] {
			for _, script := range s.Scripts {
				if script.Task == t.spec.Name {
					checks.Go(func() { a.runner.runScript(ctx, script.Check, t) })
				}
			}
		}
		checks.Wait()
	})
}
