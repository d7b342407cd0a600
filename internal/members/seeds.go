package members

import (
	"fmt"
	"slices"
	"sync"

	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/link"
	"github.com/legate-mesh/legate/internal/watch"
)

// maxHints bounds the addresses that other agents and the join route can add.
const maxHints = 32

// seeds are the addresses at which a node may find its cluster.
type seeds struct {
	configured []link.Address // the token's, start_join and retry_join

	mu    sync.Mutex
	hints watch.Value[[]link.Address] // the newest last
}

func newSeeds(cfg *config.Config, token *link.Token) (*seeds, error) {
	s := new(seeds)
	if token != nil {
		s.configured = append(s.configured, token.Address)
	}
	for _, text := range cfg.RetryJoin {
		address, err := link.ParseAddress(text)
		if err != nil {
			return nil, fmt.Errorf("retry_join: %w", err)
		}
		s.configured = append(s.configured, address)
	}
	return s, nil
}

// all returns the addresses, and a channel that is closed when one is added.
func (s *seeds) all() ([]link.Address, <-chan struct{}) {
	hints, changed := s.hints.Get()
	return slices.Concat(s.configured, hints), changed
}

func (s *seeds) add(addresses ...link.Address) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old, _ := s.hints.Get()
	hints := slices.Clone(old)
	for _, address := range addresses {
		if !slices.Contains(hints, address) {
			hints = append(hints, address)
		}
	}
	if len(hints) > len(old) {
		s.hints.Set(hints[max(len(hints)-maxHints, 0):])
	}
}

// clusterAddresses reads addresses that came from another agent, and keeps only cluster ports.
func clusterAddresses(texts []string) []link.Address {
	var addresses []link.Address
	for _, text := range texts[:min(len(texts), maxHints)] {
		if address, err := link.ParseAddress(text); err == nil && !address.IsURL() {
			addresses = append(addresses, address)
		}
	}
	return addresses
}
