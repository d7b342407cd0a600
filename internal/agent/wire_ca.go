package agent

import "context"

type caParts struct{}

func (w *wiring) wireCA(context.Context) error { return nil }
