package proxy

import (
	"context"

	"github.com/legate-mesh/legate/internal/chain"
)

// A rawScope is the lifetime of a port's TCP connections. They end when its service
// comes to speak HTTP: a caller that keeps one open would bypass the rules for ever.
type rawScope struct {
	ctx context.Context
	cut context.CancelFunc
}

// under returns the context of the connections that open from now on.
func (s *rawScope) under(parent context.Context, protocol string) context.Context {
	if s.ctx == nil || s.ctx.Err() != nil {
		s.ctx, s.cut = context.WithCancel(parent)
	}
	if chain.IsHTTP(protocol) {
		s.cut()
	}
	return s.ctx
}
