package agent

import "context"

func (w *wiring) wireOperator(context.Context) error { return nil }
