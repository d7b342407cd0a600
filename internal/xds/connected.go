package xds

import "sync"

// Connected is the set of proxies that have a stream open. The zero value is empty.
type Connected struct {
	mu      sync.Mutex
	streams map[string]int // by proxy ID; an Envoy that restarts has two for a while
}

// Has reports whether the proxy with that ID is in the set.
func (c *Connected) Has(proxyID string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.streams[proxyID] > 0
}

func (c *Connected) enter(proxyID string) (leave func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.streams == nil {
		c.streams = make(map[string]int)
	}
	c.streams[proxyID]++
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.streams[proxyID]--; c.streams[proxyID] == 0 {
			delete(c.streams, proxyID)
		}
	}
}
