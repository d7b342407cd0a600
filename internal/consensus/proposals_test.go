package consensus

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
)

func TestWritesThatShareAnEntryEachKeepTheirOwnOutcome(t *testing.T) {
	for name, compaction := range map[string]Compaction{"from the log": {}, "from a snapshot": eager} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, 3, compaction)
			const writers, each = 32, 20
			var indexes [writers][each]uint64
			var writing sync.WaitGroup
			for w := range writers {
				writing.Go(func() {
					for i := range each {
						key := fmt.Sprint(w, "/", i)
						written := c.put(key, key)
						err := c.onLeader(func(s *server) error {
							outcome, err := s.Apply(t.Context(), &state.WriteKey{Op: model.KVOp{Verb: model.VerbCAS, Key: key}})
							indexes[w][i] = outcome.KeyIndex // below written only if an election had the put repeated
							return err
						})
						if indexes[w][i] > written || model.KindOf(err) != model.KindConflict || !strings.Contains(err.Error(), strconv.Quote(key)) {
							t.Errorf("a stale CAS of %s gave %v, at index %d", key, err, indexes[w][i])
						}
					}
				})
			}
			writing.Wait()
			if entries := c.leader().raft.LastIndex(); entries >= 2*writers*each {
				t.Errorf("the log has %d entries, so none was shared", entries)
			}
			restarted := c.followers()[0]
			restarted.stop()
			restarted.start()
			c.settle()
			for _, s := range c.reachable() {
				for w := range writers {
					for i, index := range indexes[w] {
						if e := s.machine.store.View().Key(fmt.Sprint(w, "/", i)); e == nil || e.ModifyIndex != index {
							t.Fatalf("write %d/%d had index %d, and %s has %+v", w, i, index, s.ID(), e)
						}
					}
				}
			}
		})
	}
}

// The bytes are those of format 1.
func TestTheCommandsOfAnEntryAreSplitAsTheyWereJoined(t *testing.T) {
	long := string(make([]byte, 300))
	for stored, want := range map[string][]string{
		"\x01a\xac\x02" + long: {"a", long},
		"\x01a\x05b":           {"a", ""}, // cut short, so it ends in one that no server can decode
		"\x01a\xff":            {"a", ""},
		"":                     {""},
	} {
		var got []string
		entry := newEntry(5, []byte(stored))
		for _, command := range commandsIn(&entry) {
			got = append(got, string(command.Data))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%.20q was split into %.20q", stored, got)
		}
	}
	if joined := newCommandsEntry([]state.Entry{{Data: []byte("a")}, {Data: []byte(long)}}); string(joined.Data) != "\x01a\xac\x02"+long || kindOf(&joined) != 5 {
		t.Errorf("two commands were joined as %.20q", joined.Data)
	}
}

// The indexes are those of format 1: servers of every version must give a command the same.
func TestTheIndexesOfCommandsThatShareAnEntry(t *testing.T) {
	refused := &state.WriteKey{Op: model.KVOp{Verb: model.VerbCAS, Key: "a"}}
	for _, batchSize := range []int{1, 2, 5} {
		log := []*raft.Log{
			entryOf(t, setKey("a", "1"), refused, setKey("b", "1")),
			{Type: raft.LogBarrier},
			entryOf(t, setKey("c", "1")),
			entryOf(t, setKey("d", "1"), setKey("e", "1")),
			entryOf(t, setKey("f", "1")),
		}
		for i, index := range []uint64{3, 4, 5, 20, 21} {
			log[i].Index = index
		}
		m := &machine{store: state.NewStore()}
		for batch := range slices.Chunk(log, batchSize) {
			m.ApplyBatch(batch)
		}
		var got []uint64
		for _, e := range m.store.View().Keys("") {
			got = append(got, e.ModifyIndex)
		}
		if want := []uint64{3, 5, 6, 20, 21, 22}; !slices.Equal(got, want) {
			t.Errorf("in batches of %d the keys got %v, want %v", batchSize, got, want)
		}
	}
}

func entryOf(t *testing.T, commands ...state.Command) *raft.Log {
	var encoded []state.Entry
	for _, command := range commands {
		e, err := state.Encode(command, time.Now())
		check(t, err)
		encoded = append(encoded, e)
	}
	return new(newCommandsEntry(encoded))
}

func TestARevocationIsSeenAmongOtherCommands(t *testing.T) {
	if mayRevoke(entryOf(t, setKey("a", ""), setKey("b", ""))) || !mayRevoke(entryOf(t, setKey("a", ""), &state.DeleteToken{})) {
		t.Error("only the entry with the deletion takes a right away")
	}
}

func TestALargeCommandSharesNoEntry(t *testing.T) {
	var q proposals
	for _, size := range []int{1, 1, groupBytes + 1, groupBytes - 1, 1, 1} {
		q.add(&proposal{command: state.Entry{Data: make([]byte, size)}})
	}
	var counts []int
	for group := q.next(); len(group) > 0; group = q.next() {
		counts = append(counts, len(group))
	}
	if !slices.Equal(counts, []int{2, 1, 2, 1}) || !q.add(new(proposal)) {
		t.Errorf("the entries have %v commands, and %d senders are counted", counts, q.senders)
	}
}
