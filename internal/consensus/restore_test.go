package consensus

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/snapshot"
	"github.com/legate-mesh/legate/internal/state"
)

// foreignIndex is far past the end of any test's log.
const foreignIndex = 1_000_000

// foreignArchive returns a snapshot of another cluster, which takes several
// entries to send, and in which k is "saved".
func foreignArchive(t *testing.T) []byte {
	store := state.NewStore()
	noise := make([]byte, 2*restorePartSize)
	_, _ = rand.Read(noise)
	for i, cmd := range []state.Command{setKey("noise", string(noise)), setKey("k", "saved")} {
		encoded, err := state.Encode(cmd, time.Now())
		check(t, err)
		store.Apply([]state.Entry{{Index: uint64(foreignIndex + i), Data: encoded.Data}})
	}
	var archive bytes.Buffer
	check(t, snapshot.Of(store.View(), 1).Write(&archive))
	return archive.Bytes()
}

func TestARestoreReachesEveryServerAndRaisesEveryIndex(t *testing.T) {
	for name, compaction := range map[string]Compaction{"replayed from the log": {}, "compacted": eager} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, 3, compaction)
			c.put("k", "running")
			c.put("gone", "running")
			absent := c.followers()[0]
			absent.stop()

			archive := foreignArchive(t)
			check(t, c.onLeader(func(s *server) error { return s.Restore(t.Context(), bytes.NewReader(archive)) }))
			floor := c.leader().store.View().Floor()
			after := c.put("after", "v")
			if floor <= foreignIndex+1 || after <= floor {
				t.Errorf("the floor is %d and the next write has index %d; both must be past the snapshot's, in order", floor, after)
			}
			if compaction == eager {
				c.compactPast(c.leader(), c.leader().raft.LastIndex())
			}
			absent.start()
			c.settle()
			for _, s := range c.servers {
				s.stop()
				s.start()
			}
			c.settle()
			for _, s := range c.servers {
				s.wantValue("k", "saved")
				s.wantValue("gone", "")
				if got := s.store.View().Key("after").ModifyIndex; got != after {
					t.Errorf("on %s the write has index %d, want %d", s.id, got, after)
				}
			}
		})
	}
}

func TestARestoreIsWholeAmongWritesAndRestartsTheLeadersWork(t *testing.T) {
	t.Parallel()
	c, s := startAlone(t, Compaction{})
	c.put("k", "running")
	ctx, cancel := context.WithCancel(t.Context())
	var background sync.WaitGroup
	defer background.Wait()
	defer cancel()
	read := make(chan string, 4)
	background.Go(func() { s.Lead(ctx, func(context.Context) { read <- valueOf(s.store.View(), "k") }) })
	for range 4 {
		background.Go(func() {
			for ctx.Err() == nil {
				_, _ = s.Apply(ctx, setKey("busy", "v"))
			}
		})
	}
	before := <-read
	check(t, s.Restore(ctx, bytes.NewReader(foreignArchive(t))))
	if after := <-read; before != "running" || after != "saved" {
		t.Errorf("the leader's work read %q and then %q", before, after)
	}
}

func TestABadOrUnfinishedRestoreChangesNothing(t *testing.T) {
	t.Parallel()
	c, s := startAlone(t, eager)
	c.put("k", "running")
	archive := foreignArchive(t)
	if err := s.Restore(t.Context(), bytes.NewReader(archive[:len(archive)-1])); model.KindOf(err) != model.KindInvalid {
		t.Errorf("a cut archive gave %v", err)
	}

	// A leader dies before the end, and the next one takes a write.
	check(t, s.raft.ApplyLog(newEntry(kindRestoreStart, nil), 0).Error())
	check(t, s.raft.ApplyLog(newEntry(kindRestorePart, archive), 0).Error())
	if err := s.raft.Snapshot().Error(); err == nil || !isPremature(err) {
		t.Errorf("compaction in the middle of a restore gave %v", err)
	}
	c.put("later", "v")
	end := s.raft.ApplyLog(newEntry(kindRestoreEnd, nil), 0)
	check(t, end.Error())
	if _, err := outcomeOf(end); model.KindOf(err) != model.KindNotApplied {
		t.Errorf("the end of an abandoned restore gave %v", err)
	}
	c.compactPast(s, end.Index())
	s.wantValue("k", "running")
}

func (s *server) writePeersFile(content string) {
	check(s.cluster.t, os.WriteFile(filepath.Join(s.path, peersFile), []byte(content), 0o600))
}

func TestThePeersFileRecoversAClusterThatLostItsMajority(t *testing.T) {
	for name, compaction := range map[string]Compaction{"from the log": {}, "from a snapshot": eager} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, 3, compaction)
			c.put("k", "v")
			survivor := c.leader()
			if compaction == eager {
				c.compactPast(survivor, 5)
			}
			c.put("last", "v")
			for _, s := range c.servers {
				s.stop()
			}
			check(t, os.Remove(filepath.Join(survivor.path, committedFile)))
			for range 2 { // an operator may well do it twice
				survivor.writePeersFile(fmt.Sprintf("\ufeff[\r\n{\"id\": %q, \"address\": \"10.0.0.1:8300\", \"non_voter\": false}\r\n]\r\n", survivor.id))
				survivor.start()
				survivor.stop()
			}
			if _, err := os.Stat(filepath.Join(survivor.path, peersFile)); err == nil {
				t.Error("the peers file is still there")
			}
			survivor.start()
			c.put("after", "v")
			for _, key := range []string{"k", "last", "after"} {
				survivor.wantValue(key, "v")
			}

			fresh := c.add()
			fresh.start()
			check(t, survivor.AddPeer(t.Context(), fresh.id))
			c.settle()
			fresh.wantValue("last", "v")
		})
	}
}

func TestABadPeersFileStopsTheStartAndChangesNothing(t *testing.T) {
	t.Parallel()
	c, s := startAlone(t, Compaction{})
	c.put("k", "v")
	s.stop()
	for content, words := range map[string]string{
		``:                                 "peers.json",
		`[`:                                "peers.json",
		`[]`:                               "not listed",
		`["10.0.0.1:8300"]`:                `[{"id"`,
		`[{"address":"10.0.0.1:8300"}]`:    "not a node ID",
		`[{"id":"SELF","voter":true}]`:     "voter",
		`[{"id":"SELF"},{"id":"SELF"}]`:    "twice",
		`[{"id":"SELF","non_voter":true}]`: "no server is a voter",
		`[{"id":"` + c.add().id + `"}]`:    "not listed",
	} {
		s.writePeersFile(strings.ReplaceAll(content, "SELF", s.id))
		if err := s.tryStart(false); err == nil || !strings.Contains(err.Error(), words) {
			t.Fatalf("%s: start gave %v, want %q", content, err, words)
		}
	}
	check(t, os.Remove(filepath.Join(s.path, peersFile)))
	s.start()
	c.leader().wantValue("k", "v")
}

func TestABootstrapThatACrashCutShortCanBeRepeated(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	s := c.add()
	s.start()
	var stable raft.StableStore = s.storage.votes
	check(t, stable.SetUint64([]byte(currentTermKey), 1)) // the first of its two writes
	s.stop()
	s.start()
	check(t, s.Bootstrap([]string{s.id}))
	c.put("k", "v")
}
