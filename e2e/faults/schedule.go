//go:build linux

package faults

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"time"
)

type kind string

const (
	kill       kind = "kill"
	killAll    kind = "kill-all"
	stop       kind = "stop"
	pause      kind = "pause"
	isolate    kind = "isolate"
	deafen     kind = "deafen"
	cutPair    kind = "cut-pair"
	fillDisk   kind = "fill-disk"
	tearLog    kind = "tear-log"
	restore    kind = "restore"
	rotateRoot kind = "rotate-root"
	rotateLead kind = "rotate-leader"
)

// kinds has an even length, since a round takes two.
var kinds = []kind{kill, killAll, stop, pause, isolate, deafen, cutPair, fillDisk, tearLog, restore, rotateRoot, rotateLead}

// A role names an agent by what it is when the round begins, which elections decide and no seed can.
type role string

const (
	leader    role = "leader"
	follower1 role = "follower-1"
	follower2 role = "follower-2"
	client1   role = "client-1"
	client2   role = "client-2"
)

var (
	serverRoles = []role{leader, leader, follower1, follower2}
	allRoles    = slices.Concat(serverRoles, []role{client1, client2})
)

type fault struct {
	kind   kind
	target role   // the victim, or the agent that is asked
	detail uint64 // seeds what else the fault chooses
}

// A plan is one round: a fault, another on top of it, and the end of both.
type plan struct {
	number    int
	faults    [2]fault
	gap, hold time.Duration // before and after the second fault
	reversed  bool          // the second ends first
}

func (p plan) has(k kind) bool { return p.faults[0].kind == k || p.faults[1].kind == k }

func (p plan) String() string {
	first, second := p.faults[0], p.faults[1]
	return fmt.Sprintf("%s %s, %v later %s %s, for %v", first.kind, first.target, p.gap, second.kind, second.target, p.hold)
}

// deckRounds is how many rounds it takes to meet every kind of fault.
var deckRounds = len(kinds) / 2

// schedule returns the rounds of a seed, without end. It deals the kinds like
// cards, so that none is left out for long.
func schedule(seed uint64) iter.Seq[plan] {
	return func(yield func(plan) bool) {
		random := rand.New(rand.NewPCG(seed, 0))
		deck := slices.Clone(kinds)
		for number := 1; ; {
			random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
			for pair := range slices.Chunk(deck, 2) {
				if !yield(deal(random, number, pair)) {
					return
				}
				number++
			}
		}
	}
}

func deal(random *rand.Rand, number int, pair []kind) plan {
	p := plan{number: number, reversed: random.IntN(2) == 0}
	for i, k := range pair {
		roles := allRoles
		if k == fillDisk || k == tearLog {
			roles = serverRoles
		}
		p.faults[i] = fault{kind: k, target: roles[random.IntN(len(roles))], detail: random.Uint64()}
	}
	// From 1 ms to 2 s, so that the second fault also lands in the middle of the first.
	p.gap = time.Millisecond << random.IntN(12)
	p.hold = time.Duration(1000+random.IntN(2000)) * time.Millisecond
	// Some outlast a link's and a node's time limits. The first deck is the short run, and has none.
	if random.IntN(4) == 0 && number > deckRounds {
		p.hold *= 5
	}
	return p
}
