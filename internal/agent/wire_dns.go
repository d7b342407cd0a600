package agent

import "context"

func (w *wiring) wireDNS(context.Context) error { return nil }
