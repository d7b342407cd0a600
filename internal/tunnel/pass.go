package tunnel

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"
)

// errClosed marks a tunnel that one of its ends has closed in good order.
var errClosed = errors.New("the tunnel is closed")

// Pass carries a tunnel's frames between two carriers, and closes both. If ctx
// ends or a carrier fails, no more data passes and both ends are told why. It
// returns that reason, or nil after a clean end.
func Pass(ctx context.Context, caller, target io.ReadWriteCloser, meter Meter) error {
	ctx, cut := context.WithCancelCause(ctx)
	defer cut(nil)
	var ended sync.Once
	var outcome error
	note := func(reason error) { ended.Do(func() { outcome = reason }) }
	hangUp := func() {
		_ = caller.Close()
		_ = target.Close()
	}

	toCaller, toTarget := &frameWriter{to: caller}, &frameWriter{to: target}
	carry := func(from io.ReadCloser, back, on *frameWriter, count func(int)) {
		err := passOn(ctx, on, from, note, count)
		if ctx.Err() == nil && back.ended.Load() {
			hangUp() // it has had the other end's last word, and that end waits only for this
		}
		cut(err)
	}
	var running sync.WaitGroup
	running.Go(func() { carry(caller, toCaller, toTarget, func(n int) { meter(n, 0) }) })
	running.Go(func() { carry(target, toTarget, toCaller, func(n int) { meter(0, n) }) })

	<-ctx.Done()
	note(context.Cause(ctx))
	for _, to := range []*frameWriter{toCaller, toTarget} {
		running.Go(func() { _ = to.send(resetFrame(context.Cause(ctx))) }) // an end that has closed ignores it
	}
	defer time.AfterFunc(resetLinger, hangUp).Stop()
	running.Wait()
	if errors.Is(outcome, errClosed) {
		return nil
	}
	return outcome
}

// passOn copies frames until from fails, and then closes it. A failed write
// ends nothing: the other direction may still hold the reason, and then fails too.
func passOn(ctx context.Context, to *frameWriter, from io.ReadCloser, note func(error), count func(int)) error {
	defer func() { _ = from.Close() }()
	in := frameReader{from: from}
	for {
		f, err := in.next()
		if err != nil {
			return err
		}
		if ctx.Err() != nil {
			f.Release()
			continue
		}
		switch f.kind() {
		case kindData:
			count(len(f.body()))
		case kindClose:
			note(errClosed)
		case kindReset:
			note(f.reason())
		}
		_ = to.send(f)
	}
}
