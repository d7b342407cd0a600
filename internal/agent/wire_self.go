package agent

import "context"

func (w *wiring) wireSelf(context.Context) error { return nil }
