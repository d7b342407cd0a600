package agent

import "context"

func (w *wiring) wireCatalog(context.Context) error { return nil }
