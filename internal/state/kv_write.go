package state

import (
	"bytes"
	"time"

	"github.com/legate-mesh/legate/internal/model"
)

// WriteKey runs one valid operation on a key. A lost CAS or lock is a model.Conflict.
type WriteKey struct {
	Op model.KVOp `cbor:"1,keyasint"`
}

func (*WriteKey) name() string { return "kv.write" }

func (c *WriteKey) apply(tx *txn) error { return tx.writeKey(&c.Op) }

// indexIn returns the key's ModifyIndex, which after a restore is below its topic's
// index and is what a CAS needs. For a key that is not there it returns the topic's.
func (c *WriteKey) indexIn(v *View) uint64 {
	if e := v.Key(c.Op.Key); e != nil && c.Op.Verb != model.VerbDeleteTree {
		return e.ModifyIndex
	}
	return v.Index(KeyTopic(c.Op.Key))
}

func (tx *txn) writeKey(op *model.KVOp) error {
	old := tx.Key(op.Key)
	var next model.KVEntry
	if old != nil {
		next = *old
	}
	switch op.Verb {
	case model.VerbSet:
	case model.VerbCAS:
		if op.Index != next.ModifyIndex {
			return model.Conflict("failed to set key %q, index is stale", op.Key)
		}
	case model.VerbLock:
		if err := tx.canLock(op, next.Session); err != nil {
			return err
		}
		if next.Session == "" {
			next.Session = op.Session
			next.LockIndex++
		}
	case model.VerbUnlock:
		if op.Session == "" {
			return errMissingSession
		}
		if next.Session != op.Session {
			return model.Conflict("failed to unlock key %q, lock isn't held, or is held by another session", op.Key)
		}
		next.Session = ""
	default:
		return tx.deleteKeys(op, old)
	}

	next.Key, next.Flags, next.Value, next.ExpiresAt = op.Key, op.Flags, op.Value, nil
	if len(op.Value) == 0 {
		next.Value = nil
	}
	if op.TTL > 0 {
		next.ExpiresAt = new(tx.now.Add(time.Duration(op.TTL)))
		tx.touch(KeyTTLTopic)
	}
	if old == nil || !sameEntry(old, &next) {
		tx.putKey(&next)
	}
	return nil
}

var errMissingSession = model.Invalid("missing session: a lock needs the ID of one from /v1/session/create")

func (tx *txn) canLock(op *model.KVOp, holder string) error {
	switch {
	case op.Session == "":
		return errMissingSession
	case tx.Session(op.Session) == nil:
		// A 500: Patroni matches on the status and these first words.
		return model.Refused("invalid session %q: it has ended or never existed; create a new one", op.Session)
	case holder == op.Session:
		return nil
	case holder != "":
		return model.Conflict("failed to lock key %q, lock is already held", op.Key)
	case tx.now.Before(tx.lockDelays.get(op.Key)):
		return model.Conflict("failed to lock key %q, it is in its lock delay", op.Key)
	}
	return nil
}

func (tx *txn) deleteKeys(op *model.KVOp, old *model.KVEntry) error {
	switch op.Verb {
	case model.VerbDelete:
	case model.VerbDeleteCAS:
		if old != nil && old.ModifyIndex != op.Index {
			return model.Conflict("failed to delete key %q, index is stale", op.Key)
		}
	case model.VerbDeleteTree:
		for _, e := range tx.Keys(op.Key) {
			tx.removeKey(e)
		}
		return nil
	default:
		return model.Invalid("unknown KV verb %q", op.Verb)
	}
	if old != nil {
		tx.removeKey(old)
	}
	return nil
}

// sameEntry counts an entry with a TTL as changed, since each write moves its expiry.
func sameEntry(a, b *model.KVEntry) bool {
	return a.Flags == b.Flags && a.Session == b.Session && a.LockIndex == b.LockIndex &&
		a.ExpiresAt == nil && b.ExpiresAt == nil && bytes.Equal(a.Value, b.Value)
}

// putKey stores e, which it takes over.
func (tx *txn) putKey(e *model.KVEntry) {
	if old := tx.Key(e.Key); old != nil {
		tx.unindexKey(old)
	} else {
		tx.marks.remove(tx, KeyTopic(e.Key).key())
	}
	e.Indexes = tx.stamp(e.Indexes)
	tx.keys.put(tx, e.Key, e)
	tx.indexKey(e)
	tx.wake(KeyTopic(e.Key))
	tx.touch(allKeysTopic)
}

func (tx *txn) removeKey(e *model.KVEntry) {
	tx.keys.remove(tx, e.Key)
	tx.unindexKey(e)
	tx.touch(KeyTopic(e.Key), allKeysTopic)
}

// freeKeys releases or deletes the keys of a session that has ended, and starts their lock delay.
func (tx *txn) freeKeys(s *model.Session) {
	for _, key := range tx.keysBySession.list(compound(s.ID, "")) {
		e := *tx.Key(key)
		if s.Behavior == model.SessionDelete {
			tx.removeKey(&e)
		} else {
			e.Session = ""
			tx.putKey(&e)
		}
		if s.LockDelay > 0 {
			tx.lockDelays.put(tx, key, tx.now.Add(min(s.LockDelay, model.MaxLockDelay)))
		}
	}
}

func (tx *txn) dropSpentLockDelays() {
	var spent []string
	for key, until := range tx.lockDelays.scan("") {
		if !tx.now.Before(until) {
			spent = append(spent, key)
		}
	}
	for _, key := range spent {
		tx.lockDelays.remove(tx, key)
	}
}

// ExpireKeys deletes the keys whose TTL has run out.
type ExpireKeys struct{}

func (*ExpireKeys) name() string { return "kv.expire" }

func (*ExpireKeys) apply(tx *txn) error {
	var expired []*model.KVEntry
	for _, key := range tx.keysByExpiry.scan("") {
		e := tx.Key(key)
		if e.ExpiresAt.After(tx.now) {
			break
		}
		expired = append(expired, e)
	}
	for _, e := range expired {
		tx.removeKey(e)
	}
	return nil
}
