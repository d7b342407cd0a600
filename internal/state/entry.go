package state

import "github.com/legate-mesh/legate/internal/model"

type entryTables struct{}

func entryArea() area { return area{} }

// meshSawService runs after a service was written (before may be nil) or removed (after is nil).
func (tx *txn) meshSawService(before, after *model.Service) {}

// meshSawInstance runs when a service, its node or one of its checks has changed.
func (tx *txn) meshSawInstance(s *model.Service) {}

// terminatingGateways returns the gateway instances that accept mesh connections for a service.
func (v *View) terminatingGateways(service string) []model.Instance { return nil }

// extractTerminatingGateways copies what terminatingGateways needs besides the instances.
func extractTerminatingGateways(from *View, to *txn, service string) {}
