package agent

import "context"

type memberParts struct{}

func (w *wiring) wireNetwork(context.Context) error { return nil }

func (w *wiring) wireMembers(context.Context) error { return nil }
