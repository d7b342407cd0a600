package migrate

import (
	"bytes"
	"context"
	"fmt"
	"net/http"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/apiclient"
)

// key is an entry of the key-value store.
type key struct {
	api.KVPair
	garbled bool // its true name is not UTF-8
}

// keys covers the key-value store. A lock is not copied, only its key's value.
func (m *importer) keys() kind[key] {
	// Each write is a compare-and-set, so that nothing written meanwhile is lost.
	writeMany := func(ctx context.Context, changes []change[key]) error {
		operations := make(api.TxnOps, len(changes))
		for i, c := range changes {
			operations[i] = &api.TxnOp{KV: &api.KVTxnOp{Verb: api.KVCAS, Key: c.source.Key, Value: c.source.Value, Flags: c.source.Flags}}
			if c.existing != nil {
				operations[i].KV.Index = c.existing.ModifyIndex
			}
		}
		return send(ctx, m.to, http.MethodPut, "/v1/txn", "", operations)
	}
	return kind[key]{
		name: "keys",
		list: listKeys,
		same: func(a, b key) bool { return a.Flags == b.Flags && bytes.Equal(a.Value, b.Value) },
		vet: func(p key, _ *key) (string, error) {
			if p.garbled {
				return "", cannot("its name is not UTF-8, so the source's API cannot give it: rename it there")
			}
			return "", nil
		},
		write:     func(ctx context.Context, c change[key]) error { return writeMany(ctx, []change[key]{c}) },
		writeMany: writeMany,
		size:      func(p key) int { return len(p.Key) + len(p.Value) },
	}
}

func listKeys(ctx context.Context, s side) (map[string]key, error) {
	pairs, err := get[[]api.KVPair](ctx, s, "/v1/kv/", "recurse")
	if err != nil {
		return nil, err
	}
	keys := make(map[string]key, len(pairs))
	for i, pair := range pairs {
		garbled, err := apiclient.IsGarbled(&pair, func(name string) (*api.KVPair, error) {
			named, err := get[[1]*api.KVPair](ctx, s, "/v1/kv/"+name, "")
			return named[0], err
		})
		if err != nil {
			return nil, err
		}
		name := pair.Key
		if garbled { // several may be listed under one name
			name = fmt.Sprintf("%s (entry %d)", name, i+1)
		}
		keys[name] = key{pair, garbled}
	}
	return keys, nil
}
