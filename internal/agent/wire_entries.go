package agent

import "context"

type entryParts struct{}

func (w *wiring) wireEntries(context.Context) error { return nil }
