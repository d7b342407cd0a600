package acl

import (
	"slices"
	"strings"
)

// table holds the merged rules of one resource.
type table struct {
	exact    map[string]Level
	prefixes []prefixRule // sorted by prefix
}

type prefixRule struct {
	prefix string
	level  Level
	parent int // the index of the longest rule whose prefix this one extends, or -1
}

func (t *table) add(name string, prefix bool, level Level) {
	if prefix {
		t.prefixes = append(t.prefixes, prefixRule{prefix: name, level: level})
		return
	}
	if t.exact == nil {
		t.exact = make(map[string]Level)
	}
	t.exact[name] = level
}

// seal makes the table ready for lookups.
func (t *table) seal() {
	slices.SortFunc(t.prefixes, func(a, b prefixRule) int { return strings.Compare(a.prefix, b.prefix) })
	for i := range t.prefixes {
		t.prefixes[i].parent = t.enclosing(i-1, t.prefixes[i].prefix)
	}
}

// enclosing climbs from rule i to the first whose prefix name starts with. Any
// prefix of name sorts before name and is a prefix of all that lie between, so
// starting from the last rule not after name finds the longest.
func (t *table) enclosing(i int, name string) int {
	for i >= 0 && !strings.HasPrefix(name, t.prefixes[i].prefix) {
		i = t.prefixes[i].parent
	}
	return i
}

// after returns the index of the first prefix rule that sorts after name.
func (t *table) after(name string) int {
	low, high := 0, len(t.prefixes)
	for low < high {
		if middle := int(uint(low+high) >> 1); t.prefixes[middle].prefix <= name {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low
}

func (t *table) prefixLevel(name string) Level {
	if i := t.enclosing(t.after(name)-1, name); i >= 0 {
		return t.prefixes[i].level
	}
	return noRule
}

// level returns the rule for name: its exact one, or that of its longest prefix.
func (t *table) level(name string) Level {
	if level, ok := t.exact[name]; ok {
		return level
	}
	return t.prefixLevel(name)
}

func (t *table) grantsEvery(prefix string, wanted Level, open bool) bool {
	if !decide(t.prefixLevel(prefix), wanted, open) {
		return false
	}
	for _, rule := range t.prefixes[t.after(prefix):] {
		if !strings.HasPrefix(rule.prefix, prefix) {
			break
		}
		if !rule.level.grants(wanted) {
			return false
		}
	}
	for name, level := range t.exact {
		if !level.grants(wanted) && strings.HasPrefix(name, prefix) {
			return false
		}
	}
	return true
}

func (t *table) grantsSome(wanted Level, open bool) bool {
	for _, rule := range t.prefixes {
		if rule.level.grants(wanted) {
			return true
		}
	}
	for _, level := range t.exact {
		if level.grants(wanted) {
			return true
		}
	}
	return open && t.prefixLevel("") == noRule
}

func decide(rule, wanted Level, open bool) bool {
	if rule == noRule {
		return open
	}
	return rule.grants(wanted)
}
