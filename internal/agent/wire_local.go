package agent

import "context"

type localParts struct{}

func (w *wiring) wireLocal(context.Context) error { return nil }
