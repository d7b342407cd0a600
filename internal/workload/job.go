package workload

import (
	"context"
	"errors"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/legate-mesh/legate/internal/child"
	"github.com/legate-mesh/legate/internal/jobspec"
)

// parallelSetups bounds the allocations that talk to the agent at once while a job starts.
const parallelSetups = 8

// A Job is a job file to run.
type Job struct {
	Spec *jobspec.Job
	// Dir is the file's directory, where a relative command is looked for.
	Dir string
}

// stopRequest is the cause of a job's context when a signal has ended it.
type stopRequest struct{ signal syscall.Signal }

func (s stopRequest) Error() string { return "stopped by the signal " + s.signal.String() }

// RunJob runs a job until its tasks have ended or a signal stops it, and returns
// the status for this process: 0, or that of a task that failed for good.
func RunJob(ctx context.Context, o Options, job Job) (status int, err error) {
	r, ctx, err := newRunner(ctx, o)
	if err != nil {
		return 1, err
	}
	defer r.abort(nil)
	var files scratch
	defer files.remove(r.Log)

	var allocations []*allocation
	signal, err := r.prepare(ctx, func(ctx context.Context) (err error) {
		if allocations, err = r.planJob(ctx, job, &files); err != nil {
			return err
		}
		return startAll(ctx, allocations)
	})
	switch {
	case signal != 0:
		r.abort(stopRequest{signal})
	case err != nil:
		r.abort(err)
	}
	// After an abort, this only takes down what was started.
	failure := r.superviseAll(ctx, allocations)
	if _, stopped := errors.AsType[stopRequest](context.Cause(ctx)); ctx.Err() != nil && !stopped {
		return 1, context.Cause(ctx)
	}
	if failed, ok := errors.AsType[*taskFailure](failure); ok {
		return failed.status, failure
	}
	return 0, nil
}

func (r *runner) planJob(ctx context.Context, job Job, files *scratch) ([]*allocation, error) {
	node, err := r.ownNode(ctx)
	if err != nil {
		return nil, err
	}
	root, err := files.dir()
	if err != nil {
		return nil, err
	}
	p := &planner{runner: r, job: job, node: node, ip: taskIP(node), root: root, output: &output{stdout: r.Stdout, stderr: r.Stderr}}
	return p.plan()
}

// startAll starts no task until every allocation has what it needs from the cluster.
func startAll(ctx context.Context, allocations []*allocation) error {
	setups, setupCtx := errgroup.WithContext(ctx)
	setups.SetLimit(parallelSetups)
	for _, a := range allocations {
		setups.Go(func() error { return a.setUp(setupCtx) })
	}
	if err := setups.Wait(); err != nil {
		return err
	}
	for _, a := range allocations {
		for _, t := range a.tasks {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			if err := t.start(); err != nil {
				return err
			}
		}
	}
	return nil
}

// superviseAll returns when every allocation is over, with their failures. One that fails leaves the others running.
func (r *runner) superviseAll(ctx context.Context, allocations []*allocation) error {
	hurry := make(chan struct{})
	defer inBackground(func(waiting context.Context) { r.awaitSignals(waiting, ctx, hurry) })()
	failures := make([]error, len(allocations))
	var running sync.WaitGroup
	for i, a := range allocations {
		running.Go(func() { failures[i] = a.supervise(ctx, hurry) })
	}
	running.Wait()
	return errors.Join(failures...)
}

// awaitSignals stops the job at a signal, and closes hurry at one that comes while it is stopping.
func (r *runner) awaitSignals(waiting, job context.Context, hurry chan<- struct{}) {
	for {
		select {
		case <-waiting.Done():
			return
		case received := <-r.Signals:
			switch signal := received.(syscall.Signal); {
			case !child.AsksToStop(signal):
			case job.Err() == nil:
				r.Log.Info("stopping the job; another signal kills its tasks")
				r.abort(stopRequest{signal})
			default:
				close(hurry)
				return
			}
		}
	}
}
