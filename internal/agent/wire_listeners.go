package agent

import "context"

type listenerParts struct{}

func (w *wiring) wireListeners(context.Context) error { return nil }

func (w *wiring) serveListeners(context.Context) error { return nil }
