package state

import (
	"strings"
	"time"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
)

// Kind is a family of topics. Its text is part of the stored format.
type Kind string

// Topic names a part of the state that can be read and watched by itself. Its
// index never falls, and rises whenever that part changes.
type Topic struct {
	Kind Kind
	Name string
}

func (t Topic) key() string { return compound(string(t.Kind), t.Name) }

// topicRule says how a kind of topic differs from a plain mark. Each field is optional.
type topicRule struct {
	// index works out a topic's index, in place of its mark.
	index func(v *View, name string) uint64
	// exists reports whether the topic still has data. Without it, marks of
	// this kind stay for good, which suits only a kind with few names.
	exists func(v *View, name string) bool
	// extract copies the rows that readers of the topic need. With it, client
	// agents may hold the topic in their replica.
	extract func(from *View, to *txn, name string)
	// redact takes out of an extract what a token may not see, or refuses it. It
	// is for the clients that may not hold the topic whole; without it they get none.
	redact func(extract *txn, name string, rights *acl.Authorizer) error
}

// public is the redact rule of a topic that anyone may read.
func public(*txn, string, *acl.Authorizer) error { return nil }

// Index returns the index of topic's last change, and at least 1.
func (v *View) Index(topic Topic) uint64 {
	if index := schema.topics[topic.Kind].index; index != nil {
		return max(index(v, topic.Name), v.floor, 1)
	}
	return max(v.mark(topic), v.floor, 1)
}

// mark returns the index at which topic was last touched. A topic with no mark
// may have lost it to Reap, so it counts as changed then.
func (v *View) mark(topic Topic) uint64 {
	if index, ok := v.marks.lookup(topic.key()); ok {
		return index
	}
	return v.reaped
}

// touch raises the topics' indexes and wakes their subscribers.
func (tx *txn) touch(topics ...Topic) {
	for _, topic := range topics {
		tx.marks.put(tx, topic.key(), tx.index)
	}
	tx.wake(topics...)
}

// wake only wakes subscribers, for a kind of topic that works out its own index.
func (tx *txn) wake(topics ...Topic) { tx.touched = append(tx.touched, topics...) }

// kindFamily is the kind of a topic that stands for all those of the kind it names.
const kindFamily Kind = "family"

// wakeAll wakes the subscribers of every topic of a kind. It looks at each
// subscription in the store, so it suits only a rare change.
func (tx *txn) wakeAll(kind Kind) { tx.wake(Topic{kindFamily, string(kind)}) }

// Replicable reports whether a client agent may hold topic in its replica.
func Replicable(topic Topic) bool { return schema.topics[topic.Kind].extract != nil }

// Extract returns a small View that answers reads of one Replicable topic just
// as v does, and holds nothing else.
func (v *View) Extract(topic Topic) *View { return v.extract(topic).commit() }

// ExtractFor is Extract without what rights may not see.
func (v *View) ExtractFor(topic Topic, rights *acl.Authorizer) (*View, error) {
	redact := schema.topics[topic.Kind].redact
	if redact == nil {
		return nil, model.Denied("Permission denied: this node may not hold %s data: join it with a join token, or give it an agent token with its node identity", topic.Kind)
	}
	to := v.extract(topic)
	to.redacted = true
	if err := redact(to, topic.Name, rights); err != nil {
		return nil, err
	}
	return to.commit(), nil
}

func (v *View) extract(topic Topic) *txn {
	to := new(View).begin(v.applied, time.Time{})
	to.applied, to.floor, to.reaped = v.applied, v.floor, v.reaped
	schema.topics[topic.Kind].extract(v, to, topic.Name)
	to.copyMark(v, topic)
	return to
}

// copyMark gives topic, in an extract, the index that it has in from.
func (tx *txn) copyMark(from *View, topic Topic) {
	tx.marks.put(tx, topic.key(), from.Index(topic))
}

// AnyTopic covers the whole state, for a read that no one topic does. Every
// command wakes its subscribers.
var AnyTopic = Topic{Kind: "any"}

func markArea() area {
	return area{
		topics:   map[Kind]topicRule{AnyTopic.Kind: {index: func(v *View, _ string) uint64 { return v.applied }}},
		commands: []Command{new(Reap)},
		sections: []section{newSection("marks", func(v *View) *table[uint64] { return &v.marks }, nil)},
	}
}

// Reap forgets what was deleted before an index, and lock delays that have
// run out, so that neither piles up.
type Reap struct{ Before uint64 }

func (*Reap) name() string { return "reap" }

func (c *Reap) apply(tx *txn) error {
	for _, key := range tx.deadMarks(c.Before) {
		tx.reaped = max(tx.reaped, tx.marks.get(key))
		tx.marks.remove(tx, key)
	}
	tx.dropSpentLockDelays()
	return nil
}

// Reapable reports whether a Reap with this index has anything to look at.
func (v *View) Reapable(before uint64) bool {
	return v.lockDelays.len() > 0 || len(v.deadMarks(before)) > 0
}

func (v *View) deadMarks(before uint64) []string {
	var keys []string
	for key, index := range v.marks.scan("") {
		kind, name, _ := strings.Cut(key, "\x00")
		if exists := schema.topics[Kind(kind)].exists; index < before && exists != nil && !exists(v, name) {
			keys = append(keys, key)
		}
	}
	return keys
}
