//go:build linux

package faults

import (
	"slices"
	"testing"
)

func firstRounds(seed uint64, count int) []plan {
	var plans []plan
	for p := range schedule(seed) {
		if plans = append(plans, p); len(plans) == count {
			break
		}
	}
	return plans
}

func TestASeedReplaysItsSchedule(t *testing.T) {
	if !slices.Equal(firstRounds(7, 300), firstRounds(7, 300)) {
		t.Error("one seed gave two schedules")
	}
	if slices.Equal(firstRounds(7, 3), firstRounds(8, 3)) {
		t.Error("two seeds gave one schedule")
	}
}

func TestEveryDeckHasEveryKindOfFault(t *testing.T) {
	for seed := range uint64(50) {
		for deck := range slices.Chunk(firstRounds(seed, 5*deckRounds), deckRounds) {
			for _, k := range kinds {
				if !slices.ContainsFunc(deck, func(p plan) bool { return p.has(k) }) {
					t.Fatalf("seed %d has no %s in %v", seed, k, deck)
				}
			}
		}
	}
}
