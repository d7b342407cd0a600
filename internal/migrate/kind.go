package migrate

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
)

// kind describes how one kind of object is copied.
type kind[T any] struct {
	name string
	// list returns a side's objects, by the name that identifies each on both sides.
	list func(context.Context, side) (map[string]T, error)
	same func(source, existing T) bool
	// vet may leave an object alone, with a note, or refuse it. existing is nil if there is none.
	vet func(source T, existing *T) (note string, err error)
	// blank reports whether an existing object holds nothing that anyone put there.
	blank func(existing T) bool
	write func(context.Context, change[T]) error
	// writeMany, if set, writes several at once, all of them or none.
	writeMany func(context.Context, []change[T]) error
	size      func(T) int // in bytes, for writeMany
	// dependent says that one object may need another of its kind to be there first.
	dependent bool
}

// change is one object to write.
type change[T any] struct {
	name     string
	source   T
	existing *T
}

var errDiffers = cannot("it differs at the destination: run again with -force to overwrite it")

// copying returns the step that copies k.
func copying[T any](m *importer, k kind[T]) step {
	return func(ctx context.Context) (func(context.Context) error, error) {
		sources, existing, err := k.listBoth(ctx, m)
		if isRefusal(err) {
			m.problem(k.name, "", err)
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		tally := Tally{Kind: k.name, Found: len(sources)}
		failed := make(map[string]error)
		var pending []change[T]
		for _, name := range slices.Sorted(maps.Keys(sources)) {
			c := changeOf(name, sources, existing)
			switch note, equal, err := k.judge(c); {
			case note != "":
				m.note("%s", note)
				fallthrough
			case equal:
				tally.Equal++
			case err != nil:
				failed[name] = err
			case c.existing != nil && !m.Force && (k.blank == nil || !k.blank(*c.existing)):
				failed[name] = errDiffers
			default:
				pending = append(pending, c)
			}
		}
		if !m.DryRun {
			if err := k.writeAll(ctx, m, pending, failed); err != nil {
				return nil, err
			}
		}
		for _, c := range pending {
			switch {
			case failed[c.name] != nil:
			case c.existing == nil:
				tally.Copied++
			default:
				tally.Replaced++
			}
		}
		for _, name := range slices.Sorted(maps.Keys(failed)) {
			m.problem(k.name, name, failed[name])
		}
		tally.NotCopied = len(failed)
		m.report.Tallies = append(m.report.Tallies, tally)
		return func(ctx context.Context) error { return k.compare(ctx, m, failed) }, nil
	}
}

func (k kind[T]) listBoth(ctx context.Context, m *importer) (sources, existing map[string]T, err error) {
	if sources, err = k.list(ctx, m.from); err != nil || len(sources) == 0 {
		return nil, nil, err
	}
	existing, err = k.list(ctx, m.to)
	return sources, existing, err
}

func changeOf[T any](name string, sources, existing map[string]T) change[T] {
	c := change[T]{name: name, source: sources[name]}
	if old, ok := existing[name]; ok {
		c.existing = &old
	}
	return c
}

// judge says whether c needs no write, or why it cannot have one.
func (k kind[T]) judge(c change[T]) (note string, equal bool, err error) {
	if k.vet != nil {
		note, err = k.vet(c.source, c.existing)
	}
	return note, note != "" || c.existing != nil && k.same(c.source, *c.existing), err
}

// compare reads both sides afresh, and reports what differs and has not been reported.
func (k kind[T]) compare(ctx context.Context, m *importer, reported map[string]error) error {
	sources, existing, err := k.listBoth(ctx, m)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		if _, equal, _ := k.judge(changeOf(name, sources, existing)); !equal && reported[name] == nil {
			m.problem(k.name, name, errors.New("it is not the same on both sides after the copy: stop what writes to it, and run again with -force"))
		}
	}
	return nil
}

const (
	writers    = 8 // concurrent writes share an fsync
	batchSize  = 64
	batchBytes = 512 << 10 // in base64, still within a transaction's limit
)

// writeAll writes changes, and enters each that is refused in failed.
func (k kind[T]) writeAll(ctx context.Context, m *importer, changes []change[T], failed map[string]error) error {
	var mu sync.Mutex
	done, total := 0, len(changes)
	record := func(c change[T], err error) {
		mu.Lock()
		defer mu.Unlock()
		if err != nil {
			failed[c.name] = err
			return
		}
		delete(failed, c.name)
		done++
		m.Progress(k.name, done, total)
	}
	for len(changes) > 0 {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(writers)
		for _, batch := range k.batches(changes) {
			group.Go(func() error { return k.writeBatch(ctx, batch, record) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
		tried := len(changes)
		changes = slices.DeleteFunc(slices.Clone(changes), func(c change[T]) bool { return failed[c.name] == nil })
		if !k.dependent || len(changes) == tried {
			break
		}
	}
	return nil
}

func (k kind[T]) batches(changes []change[T]) (batches [][]change[T]) {
	bytes := 0
	for _, c := range changes {
		last := len(batches) - 1
		if k.writeMany != nil {
			if bytes += k.size(c.source); last >= 0 && len(batches[last]) < batchSize && bytes <= batchBytes {
				batches[last] = append(batches[last], c)
				continue
			}
			bytes = k.size(c.source)
		}
		batches = append(batches, []change[T]{c})
	}
	return batches
}

func (k kind[T]) writeBatch(ctx context.Context, batch []change[T], record func(change[T], error)) error {
	together := len(batch) > 1 && k.writeMany(ctx, batch) == nil
	for _, c := range batch {
		var err error
		if !together { // one at a time shows which of them is at fault
			err = k.write(ctx, c)
		}
		if err != nil && !isRefusal(err) {
			return err
		}
		record(c, err)
	}
	return nil
}

// byName returns items by the name that each is given.
func byName[T any](items []T, name func(T) string) map[string]T {
	named := make(map[string]T, len(items))
	for _, item := range items {
		named[name(item)] = item
	}
	return named
}
