package local

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/legate-mesh/legate/internal/model"
)

const (
	maxBatchEdits = 256
	// lazySaveDelay is how long a heartbeat that changes nothing may stay unsaved.
	lazySaveDelay = time.Second
)

var errStopping = model.NotApplied("this agent is stopping")

// committer is the one writer of the registry and of the disk. Edits that
// arrive while it writes form the next batch, and share its fsync.
type committer struct {
	store   *store
	monitor *monitor
	logger  *slog.Logger

	queue   chan *proposal
	stopped chan struct{}
	failing bool // the last write failed, and that is logged
}

// proposal is an edit, and what came of it once done is closed.
type proposal struct {
	edit   func(*draft) error
	done   chan struct{}
	synced <-chan struct{}
	err    error
}

func newCommitter(store *store, monitor *monitor, logger *slog.Logger) *committer {
	return &committer{store: store, monitor: monitor, logger: logger, queue: make(chan *proposal), stopped: make(chan struct{})}
}

// submit applies edit wholly or not at all. It returns a channel that is closed
// when the syncer is done with the change.
func (c *committer) submit(ctx context.Context, edit func(*draft) error) (synced <-chan struct{}, err error) {
	p := &proposal{edit: edit, done: make(chan struct{})}
	select {
	case c.queue <- p:
		<-p.done
		return p.synced, p.err
	case <-c.stopped:
		return nil, errStopping
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (c *committer) run(ctx context.Context) {
	defer close(c.stopped)
	var lazySave <-chan time.Time
	for {
		var batch []*proposal
		select {
		case <-ctx.Done():
			return
		case first := <-c.queue:
			batch = c.gather(first)
		case <-c.monitor.saveSoon:
			if lazySave == nil {
				lazySave = time.After(lazySaveDelay)
			}
			continue
		case <-c.monitor.saveNow:
		case <-lazySave:
		}
		lazySave = nil
		c.note(c.commit(batch))
	}
}

func (c *committer) gather(first *proposal) []*proposal {
	batch := []*proposal{first}
	for len(batch) < maxBatchEdits {
		select {
		case p := <-c.queue:
			batch = append(batch, p)
		default:
			return batch
		}
	}
	return batch
}

// commit saves the batch together with the checks' newest results, and then puts it in force.
func (c *committer) commit(batch []*proposal) error {
	base, results := c.monitor.takeUnsaved()
	d := base.fork()
	for _, p := range batch {
		p.err = d.try(p.edit)
	}
	var synced <-chan struct{}
	err := c.store.write(base, d, results)
	if err != nil {
		c.monitor.returnUnsaved(results)
	} else if len(batch) > 0 {
		synced = c.monitor.install(d)
	}
	for _, p := range batch {
		if p.synced = synced; p.err == nil {
			p.err = err
		}
		close(p.done)
	}
	return err
}

func (c *committer) note(err error) {
	if err != nil && !c.failing {
		c.logger.Error("registrations fail and check results are not saved until the data directory can be written", "error", err)
	}
	c.failing = err != nil
}

func (c *committer) close() error { return errors.Join(c.commit(nil), c.store.close()) }
