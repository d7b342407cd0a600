package balance

import (
	"cmp"
	"math"
	"math/rand/v2"
)

// A Policy is a way to choose. Each gives an instance traffic in proportion to its weight.
type Policy int

const (
	// RoundRobin spreads turns as evenly as the weights allow.
	RoundRobin Policy = iota
	// Random draws one.
	Random
	// LeastActive draws a few, and takes the one with the least under way for its weight.
	LeastActive
	// Hashed sends equal hashes to one instance. When an instance comes or goes, only its own hashes move.
	Hashed
)

// maxDraws bounds the work of one LeastActive choice.
const maxDraws = 64

// A Choice says how to pick for one connection or request. The zero Choice is RoundRobin.
type Choice struct {
	Policy Policy
	Draws  int    // for LeastActive; default: 2
	Hash   uint64 // for Hashed
}

func choose[T Instance](choice Choice, members []*Member[T]) *Member[T] {
	switch choice.Policy {
	case Random:
		return highestBidder(members, rand.Uint64())
	case LeastActive:
		return leastActive(members, min(cmp.Or(choice.Draws, 2), maxDraws))
	case Hashed:
		return highestBidder(members, choice.Hash)
	default:
		return nextInTurn(members)
	}
}

func nextInTurn[T Instance](members []*Member[T]) *Member[T] {
	chosen, round := members[0], 0
	for _, m := range members {
		m.credit += m.Instance.Weight()
		round += m.Instance.Weight()
		if m.credit > chosen.credit {
			chosen = m
		}
	}
	chosen.credit -= round
	return chosen
}

// leastActive reorders members, so that it draws none twice.
func leastActive[T Instance](members []*Member[T], draws int) *Member[T] {
	var chosen *Member[T]
	for i := range min(draws, len(members)) {
		drawn := i + drawByWeight(members[i:])
		members[i], members[drawn] = members[drawn], members[i]
		m := members[i]
		if chosen == nil || m.Active.Load()*int64(chosen.Instance.Weight()) < chosen.Active.Load()*int64(m.Instance.Weight()) {
			chosen = m
		}
	}
	return chosen
}

func drawByWeight[T Instance](members []*Member[T]) int {
	total := 0
	for _, m := range members {
		total += m.Instance.Weight()
	}
	lot := rand.IntN(total)
	for i, m := range members {
		if lot -= m.Instance.Weight(); lot < 0 {
			return i
		}
	}
	return 0
}

// highestBidder is weighted rendezvous hashing, which needs no ring to be rebuilt at each change.
func highestBidder[T Instance](members []*Member[T], hash uint64) *Member[T] {
	chosen, best := members[0], 0.0
	for _, m := range members {
		unit := (float64(mix(hash^m.ID)>>12) + 0.5) / (1 << 52)
		if bid := float64(m.Instance.Weight()) / -math.Log(unit); bid > best {
			chosen, best = m, bid
		}
	}
	return chosen
}

// Hash folds text into an earlier hash, or 0. It is FNV-1a and has no seed, so that all proxies agree.
func Hash(earlier uint64, text string) uint64 {
	hash := earlier ^ 0xcbf29ce484222325
	for i := range len(text) {
		hash = (hash ^ uint64(text[i])) * 0x100000001b3
	}
	return mix(hash)
}

// mix is SplitMix64's last step: each bit of x reaches every bit of the result.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
