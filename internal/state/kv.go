package state

import (
	"encoding/binary"
	"time"

	"github.com/legate-mesh/legate/internal/model"
)

// A live key's index is its own. Only a deleted key has a mark, its tombstone.
type kvTables struct {
	keys       table[*model.KVEntry]
	lockDelays table[time.Time] // key → when it may be locked again

	keysBySession table[string] // session ID, key → key
	keysByExpiry  table[string] // expiry, key → key
}

const (
	kindKey     Kind = "key"
	kindPrefix  Kind = "prefix"
	kindKeys    Kind = "keys"
	kindKeyTTLs Kind = "key-ttls"
)

var (
	allKeysTopic = Topic{Kind: kindKeys}
	// KeyTTLTopic changes when a key is given a TTL.
	KeyTTLTopic = Topic{Kind: kindKeyTTLs}
)

// KeyTopic covers one key.
func KeyTopic(key string) Topic { return Topic{kindKey, key} }

// PrefixTopic covers every key that starts with prefix.
func PrefixTopic(prefix string) Topic { return Topic{kindPrefix, prefix} }

func kvArea() area {
	return area{
		commands: []Command{new(WriteKey), new(ExpireKeys)},
		sections: []section{
			newSection("kv", func(v *View) *table[*model.KVEntry] { return &v.keys },
				func(tx *txn, _ string, e *model.KVEntry) error { tx.indexKey(e); return nil }),
			newSection("lock-delays", func(v *View) *table[time.Time] { return &v.lockDelays }, nil),
		},
		topics: map[Kind]topicRule{
			kindKey:    {index: keyIndex, exists: func(v *View, key string) bool { return v.Key(key) != nil }},
			kindPrefix: {index: prefixIndex},
		},
	}
}

func keyIndex(v *View, key string) uint64 {
	if e := v.Key(key); e != nil {
		return e.ModifyIndex
	}
	return v.mark(allKeysTopic)
}

func prefixIndex(v *View, prefix string) uint64 {
	var index uint64
	if prefix != "" {
		for _, e := range v.keys.scan(prefix) {
			index = max(index, e.ModifyIndex)
		}
		for _, deleted := range v.marks.scan(KeyTopic(prefix).key()) {
			index = max(index, deleted)
		}
	}
	if index == 0 {
		index = v.mark(allKeysTopic)
	}
	return max(index, v.reaped)
}

// Key returns the entry for key, or nil.
func (v *View) Key(key string) *model.KVEntry { return v.keys.get(key) }

// Keys returns the entries whose keys start with prefix, in order.
func (v *View) Keys(prefix string) []*model.KVEntry { return v.keys.list(prefix) }

// NextKeyExpiry returns the earliest time at which a key's TTL runs out.
func (v *View) NextKeyExpiry() (time.Time, bool) {
	for _, key := range v.keysByExpiry.scan("") {
		return *v.Key(key).ExpiresAt, true
	}
	return time.Time{}, false
}

func expiryKey(e *model.KVEntry) string {
	return string(binary.BigEndian.AppendUint64(nil, uint64(e.ExpiresAt.UnixNano()))) + e.Key
}

func (tx *txn) indexKey(e *model.KVEntry) {
	if e.Session != "" {
		tx.keysBySession.put(tx, compound(e.Session, e.Key), e.Key)
	}
	if e.ExpiresAt != nil {
		tx.keysByExpiry.put(tx, expiryKey(e), e.Key)
	}
}

func (tx *txn) unindexKey(e *model.KVEntry) {
	if e.Session != "" {
		tx.keysBySession.remove(tx, compound(e.Session, e.Key))
	}
	if e.ExpiresAt != nil {
		tx.keysByExpiry.remove(tx, expiryKey(e))
	}
}
