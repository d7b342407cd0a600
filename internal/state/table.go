package state

import (
	"iter"
	"strings"

	"github.com/tidwall/btree"
)

// tableDegree is low because each command copies the path to every row that it changes.
const tableDegree = 12

// owner identifies a transaction, or a run of them in a batch. It has a size so that each has its own address.
type owner struct{ _ byte }

// table is an ordered map that shares its unchanged parts with older versions
// of itself. The zero table is empty.
type table[R any] struct {
	// rows holds values of type R. A tree for each R would be compiled again in
	// every package that imports this one, which made the build several times slower.
	rows  *btree.Map[string, any]
	owner *owner // the only one that may change rows in place
}

// compound joins the parts of a key. Only the last part may hold a NUL byte;
// an empty last part makes a prefix for scan.
func compound(parts ...string) string { return strings.Join(parts, "\x00") }

func (t *table[R]) lookup(key string) (row R, ok bool) {
	if t.rows == nil {
		return row, false
	}
	stored, _ := t.rows.Get(key)
	row, ok = stored.(R)
	return row, ok
}

// get returns the row at key, or the zero R.
func (t *table[R]) get(key string) R {
	row, _ := t.lookup(key)
	return row
}

func (t *table[R]) len() int {
	if t.rows == nil {
		return 0
	}
	return t.rows.Len()
}

// scan yields, in order, the rows whose keys start with prefix. The table must
// not change meanwhile: to change it, loop over list instead.
func (t *table[R]) scan(prefix string) iter.Seq2[string, R] {
	return func(yield func(string, R) bool) {
		if t.rows != nil {
			t.rows.Ascend(prefix, func(key string, row any) bool {
				return strings.HasPrefix(key, prefix) && yield(key, row.(R))
			})
		}
	}
}

// list returns, in order, the rows whose keys start with prefix. It is never nil.
func (t *table[R]) list(prefix string) []R {
	rows := []R{}
	for _, row := range t.scan(prefix) {
		rows = append(rows, row)
	}
	return rows
}

// hasPrefix reports whether any key starts with prefix.
func (t *table[R]) hasPrefix(prefix string) bool {
	for range t.scan(prefix) {
		return true
	}
	return false
}

func (t *table[R]) put(tx *txn, key string, row R) { t.writable(tx).Set(key, row) }

func (t *table[R]) remove(tx *txn, key string) {
	if _, ok := t.lookup(key); ok {
		t.writable(tx).Delete(key)
	}
}

func (t *table[R]) writable(tx *txn) *btree.Map[string, any] {
	switch {
	case t.rows == nil:
		t.rows = btree.NewMap[string, any](tableDegree)
	case t.owner != tx.owner:
		shared := *t.rows // Copy writes to its receiver, which readers are using
		t.rows = shared.Copy()
	}
	t.owner, tx.wrote = tx.owner, true
	return t.rows
}
