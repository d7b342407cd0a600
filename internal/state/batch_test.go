package state

import (
	"bytes"
	"fmt"
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/legate-mesh/legate/internal/model"
)

// drawCommand draws from few names, so that commands meet, and many fail after they have written.
func drawCommand(t *rapid.T) Command {
	name := func(label string) string { return rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, label) }
	keyOp := func() model.KVOp {
		verb := rapid.SampledFrom([]model.Verb{model.VerbSet, model.VerbCAS, model.VerbDelete, model.VerbDeleteTree}).Draw(t, "verb")
		return model.KVOp{Verb: verb, Key: name("key"), Value: []byte(name("value"))}
	}
	switch rapid.IntRange(0, 4).Draw(t, "kind") {
	case 0:
		return &WriteKey{Op: keyOp()}
	case 1:
		return &Transact{Ops: []model.TxnOp{{KV: new(keyOp())}, {KV: new(keyOp())}}}
	case 2:
		service := &model.Service{ID: name("id"), Service: name("service")}
		service.Normalize()
		check := &model.Check{CheckID: name("check"), ServiceID: name("its service"), Status: model.Passing}
		return &Register{Node: &model.Node{Node: name("node")}, Services: []*model.Service{service}, Checks: []*model.Check{check}}
	case 3:
		return &Deregister{Node: name("node")}
	}
	return &Reap{Before: rapid.Uint64Range(0, 30).Draw(t, "before")}
}

func written(t *rapid.T, view *View) []byte {
	var encoded bytes.Buffer
	if view != nil {
		if err := view.Write(&encoded); err != nil {
			t.Fatal(err)
		}
		for _, name := range []string{"a", "b", "c"} { // the indexes are not stored
			fmt.Fprint(&encoded, len(view.Instances(name)), view.ServiceTags()[name])
		}
	}
	return encoded.Bytes()
}

func TestABatchIsItsCommandsOneByOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		together, apart := NewStore(), NewStore()
		index := uint64(1)
		for _, commands := range rapid.SliceOfN(rapid.SliceOfN(rapid.Custom(drawCommand), 1, 20), 1, 3).Draw(t, "batches") {
			var entries []Entry
			for _, cmd := range commands {
				e, err := Encode(cmd, time.Unix(1, 0))
				if err != nil {
					t.Fatal(err)
				}
				index++
				e.Index = index
				entries = append(entries, e)
			}
			published := together.View()
			before := written(t, published)
			for i, got := range together.Apply(entries) {
				want := apart.Apply([]Entry{{Index: entries[i].Index, Data: entries[i].Data}})[0]
				if fmt.Sprint(got.Err) != fmt.Sprint(want.Err) || got.KeyIndex != want.KeyIndex || !reflect.DeepEqual(got.Results, want.Results) ||
					!bytes.Equal(written(t, got.View), written(t, want.View)) {
					t.Fatalf("command %d came to %+v, and by itself to %+v", i, got, want)
				}
			}
			if !bytes.Equal(written(t, together.View()), written(t, apart.View())) {
				t.Fatal("the states differ")
			}
			if !bytes.Equal(written(t, published), before) {
				t.Fatal("the batch changed a view that readers had")
			}
		}
	})
}
