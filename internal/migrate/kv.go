package migrate

import (
	"bytes"
	"context"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/consul/api"
)

// keys covers the key-value store. A lock is not copied, only its key's value.
func (m *importer) keys() kind[api.KVPair] {
	// Each write is a compare-and-set, so that nothing written meanwhile is lost.
	writeMany := func(ctx context.Context, changes []change[api.KVPair]) error {
		operations := make(api.TxnOps, len(changes))
		for i, c := range changes {
			operations[i] = &api.TxnOp{KV: &api.KVTxnOp{Verb: api.KVCAS, Key: c.source.Key, Value: c.source.Value, Flags: c.source.Flags}}
			if c.existing != nil {
				operations[i].KV.Index = c.existing.ModifyIndex
			}
		}
		return send(ctx, m.to, http.MethodPut, "/v1/txn", "", operations)
	}
	return kind[api.KVPair]{
		name: "keys",
		list: func(ctx context.Context, s side) (map[string]api.KVPair, error) {
			pairs, err := get[[]api.KVPair](ctx, s, "/v1/kv/", "recurse")
			return byName(pairs, func(p api.KVPair) string { return p.Key }), err
		},
		same: func(a, b api.KVPair) bool { return a.Flags == b.Flags && bytes.Equal(a.Value, b.Value) },
		vet: func(p api.KVPair, _ *api.KVPair) (string, error) {
			if strings.ContainsRune(p.Key, utf8.RuneError) {
				return "", cannot("its name is not UTF-8, so the source's API cannot give it: rename it there")
			}
			return "", nil
		},
		write:     func(ctx context.Context, c change[api.KVPair]) error { return writeMany(ctx, []change[api.KVPair]{c}) },
		writeMany: writeMany,
		size:      func(p api.KVPair) int { return len(p.Key) + len(p.Value) },
	}
}
