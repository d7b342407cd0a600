package ops

import (
	"bytes"
	"sync"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
)

// Answer is a read's encoded result. Many callers hold it, so none may change it.
type Answer struct {
	Body     []byte
	Missing  error // an error of model.KindNotFound, in place of Body
	Filtered bool  // the caller's rights hid something

	decisions []decision
	packOnce  sync.Once
	packed    []byte
}

// decision is one question that a read put to its caller's token.
type decision struct {
	permission acl.Permission
	allowed    bool
}

// Packed returns pack(Body), which is worked out once for all holders.
func (a *Answer) Packed(pack func([]byte) []byte) []byte {
	a.packOnce.Do(func() { a.packed = pack(a.Body) })
	return a.packed
}

func (a *Answer) equal(b *Answer) bool {
	return a == b || (a.Missing == nil) == (b.Missing == nil) && bytes.Equal(a.Body, b.Body)
}

// suits reports whether the read would give a caller with rights this same answer.
func (a *Answer) suits(rights *acl.Authorizer) bool {
	for _, d := range a.decisions {
		if rights.Allows(d.permission) != d.allowed {
			return false
		}
	}
	return true
}

const (
	generationBytes = 8 << 20
	maxVariants     = 256 // of one query, for callers with different rights
	slotOverhead    = 256
	decisionBytes   = 32
)

// answerCache keeps the newest answers to recent queries. It has two
// generations: a query in use moves to the young one, and when that is full the
// old one is dropped.
type answerCache struct {
	mu         sync.Mutex
	young, old map[string]*slot
	youngBytes int
}

// slot holds the answers to one query at one index.
type slot struct {
	bytes int // guarded by answerCache.mu

	mu       sync.Mutex // held while encoding, so that a crowd waits for one result
	index    uint64
	variants []*Answer
	held     bool
}

func (c *answerCache) get(q *Query, view *state.View, index uint64, rights *acl.Authorizer) (answer *Answer, held bool, err error) {
	s := c.slot(q.Key)
	s.mu.Lock()
	defer s.mu.Unlock()
	held, s.held = s.held, s.held || q.Linger > 0
	if index > s.index {
		s.index, s.variants = index, nil
	}
	if index == s.index {
		for _, variant := range s.variants {
			if variant.suits(rights) {
				return variant, held, nil
			}
		}
	}

	recorded := &Rights{authorizer: rights, asked: make(map[acl.Permission]bool)}
	body, err := q.Fetch(view, recorded)
	if err != nil && model.KindOf(err) != model.KindNotFound {
		return nil, held, err
	}
	answer = &Answer{Body: body, Missing: err, Filtered: recorded.filtered}
	if recorded.private || view.Redacted() || index < s.index || len(s.variants) == maxVariants {
		return answer, held, nil
	}
	answer.decisions = make([]decision, 0, len(recorded.asked))
	for permission, allowed := range recorded.asked {
		answer.decisions = append(answer.decisions, decision{permission, allowed})
	}
	s.variants = append(s.variants, answer)
	c.resize(q.Key, s)
	return answer, held, nil
}

func (c *answerCache) slot(key string) *slot {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.young[key]; s != nil {
		return s
	}
	s := c.old[key]
	if s == nil {
		s = &slot{bytes: slotOverhead + len(key)}
	}
	c.admitLocked(key, s)
	return s
}

// resize accounts for the variants of s, whose lock the caller holds.
func (c *answerCache) resize(key string, s *slot) {
	size := slotOverhead + len(key)
	for _, variant := range s.variants {
		size += len(variant.Body) + decisionBytes*len(variant.decisions)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.young[key] == s {
		delete(c.young, key)
		c.youngBytes -= s.bytes
	}
	s.bytes = size
	c.admitLocked(key, s)
}

func (c *answerCache) admitLocked(key string, s *slot) {
	if c.young == nil || c.youngBytes+s.bytes > generationBytes {
		c.old, c.young, c.youngBytes = c.young, make(map[string]*slot), 0
	}
	c.young[key] = s
	c.youngBytes += s.bytes
}

func (c *answerCache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.young, c.old, c.youngBytes = nil, nil, 0
}
