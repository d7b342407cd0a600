// Package kv is the operations on the key-value store.
package kv

import (
	"context"
	"strings"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/state"
)

// Store is the key-value store.
type Store struct {
	Log          state.Log
	MaxValueSize int
	// ListPolicy makes a recursive read need the list permission on its prefix.
	ListPolicy bool
}

// Get reads one key. The result is nil if it is missing.
func (Store) Get(key string) ops.Read[*model.KVEntry] {
	return ops.Read[*model.KVEntry]{Topic: state.KeyTopic(key), Fetch: func(view *state.View, rights *ops.Rights) (*model.KVEntry, error) {
		return view.Key(key), rights.Require(acl.Key.Read(key))
	}}
}

// List reads the entries whose keys start with prefix.
func (s Store) List(prefix string) ops.Read[[]*model.KVEntry] {
	return ops.Read[[]*model.KVEntry]{Topic: state.PrefixTopic(prefix), Fetch: func(view *state.View, rights *ops.Rights) ([]*model.KVEntry, error) {
		if err := rights.Require(s.Needs(&model.KVOp{Verb: model.VerbGetTree, Key: prefix})...); err != nil {
			return nil, err
		}
		if rights.Allows(acl.Key.ReadTree(prefix)) {
			return view.Keys(prefix), nil
		}
		return ops.Keep(view.Keys(prefix), func(e *model.KVEntry) bool { return rights.Keeps(acl.Key.Read(e.Key)) }), nil
	}}
}

// Keys reads the keys that start with prefix. With a separator, each is cut
// after the first one past the prefix, as in a listing of a directory.
func (s Store) Keys(prefix, separator string) ops.Read[[]string] {
	return ops.Map(s.List(prefix), func(entries []*model.KVEntry) ([]string, error) {
		keys := []string{}
		for _, e := range entries {
			key := e.Key
			if at := strings.Index(key[len(prefix):], separator); separator != "" && at >= 0 {
				key = key[:len(prefix)+at+len(separator)]
			}
			if len(keys) == 0 || keys[len(keys)-1] != key {
				keys = append(keys, key)
			}
		}
		return keys, nil
	})
}

// Needs returns the permissions that op takes. What get-tree finds must be filtered as well.
func (s Store) Needs(op *model.KVOp) []acl.Permission {
	switch {
	case op.Verb == model.VerbGetTree && s.ListPolicy:
		return []acl.Permission{acl.Key.List(op.Key)}
	case op.Verb == model.VerbGetTree:
		return nil
	case op.Verb == model.VerbDeleteTree:
		return []acl.Permission{acl.Key.WriteTree(op.Key)}
	case op.Verb.Reads():
		return []acl.Permission{acl.Key.Read(op.Key)}
	}
	return []acl.Permission{acl.Key.Write(op.Key)}
}

// Written is what came of a write.
type Written struct {
	OK bool // false if a compare-and-set or a lock lost
	// Index is what a read of the key would have had right after: its
	// ModifyIndex, if it exists.
	Index uint64
}

// Write runs op, on the leader.
func (s Store) Write(ctx context.Context, caller ops.Caller, op model.KVOp) (Written, error) {
	if err := op.Validate(s.MaxValueSize); err != nil {
		return Written{}, err
	}
	if err := caller.Rights.Require(s.Needs(&op)...); err != nil {
		return Written{}, err
	}
	outcome, err := s.Log.Apply(ctx, &state.WriteKey{Op: op})
	if err != nil && model.KindOf(err) != model.KindConflict {
		return Written{}, err
	}
	return Written{OK: err == nil, Index: outcome.KeyIndex}, nil
}
