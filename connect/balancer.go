package connect

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// sidelineFor is how long an instance that failed a dial is tried only after the others.
const sidelineFor = 5 * time.Second

// An instance is one place where a service takes mesh connections.
type instance struct {
	node, id   string // as in the catalog
	address    string // host and port
	service    string // who must answer there
	datacenter string
	weight     int // at least 1
}

// A balancer shares connections among instances in proportion to their weights,
// as evenly spread as the weights allow. The zero value has no instances.
type balancer struct {
	mu      sync.Mutex
	members []*member
}

type member struct {
	instance
	credit    int       // grows by weight at each pick; the richest is chosen and pays for the round
	sidelined time.Time // until when; zero if its last dial worked
}

// update replaces the instances, and keeps what is known of those that stay.
func (b *balancer) update(instances []instance) {
	b.mu.Lock()
	defer b.mu.Unlock()
	known := make(map[instance]*member, len(b.members))
	for _, m := range b.members {
		known[m.instance] = m
	}
	next := make([]*member, 0, len(instances))
	for _, in := range instances {
		m := known[in]
		if m == nil {
			m = &member{instance: in}
		}
		next = append(next, m)
	}
	// Otherwise every caller would send its first connection to the same instance.
	rand.Shuffle(len(next), func(i, j int) { next[i], next[j] = next[j], next[i] })
	b.members = next
}

// pick chooses among the members that have not been tried, and says whether
// another is left after it. It returns nil if all have been.
func (b *balancer) pick(tried []*member, now time.Time) (chosen *member, more bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var spare *member // the sidelined one that failed longest ago
	left, round := 0, 0
	for _, m := range b.members {
		if slices.Contains(tried, m) {
			continue
		}
		left++
		if now.Before(m.sidelined) {
			if spare == nil || m.sidelined.Before(spare.sidelined) {
				spare = m
			}
			continue
		}
		m.credit += m.weight
		round += m.weight
		if chosen == nil || m.credit > chosen.credit {
			chosen = m
		}
	}
	if chosen == nil {
		return spare, left > 1
	}
	chosen.credit -= round
	if !chosen.sidelined.IsZero() {
		// One connection finds out whether it is back, while the rest stay away.
		chosen.sidelined = now.Add(sidelineFor)
	}
	return chosen, left > 1
}

// report records how a dial to m went.
func (b *balancer) report(m *member, worked bool, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	m.sidelined = time.Time{}
	if !worked {
		m.sidelined = now.Add(sidelineFor)
	}
}
