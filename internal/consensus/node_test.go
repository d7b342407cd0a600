package consensus

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/legate-mesh/legate/internal/datadir"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
)

// eager compacts the log as soon as it can, and keeps little of it.
var eager = Compaction{Interval: 5 * time.Millisecond, Threshold: 10, TrailingLogs: 2}

func startAlone(t *testing.T, compaction Compaction) (*cluster, *server) {
	c := newCluster(t)
	s := c.add()
	s.compaction = compaction
	check(t, s.tryStart(true))
	c.leader()
	return c, s
}

// compactPast writes until s has dropped the log entry at index.
func (c *cluster) compactPast(s *server, index uint64) {
	eventually(c.t, "compaction", func() bool {
		c.put("filler", "x")
		first, err := s.storage.log.FirstIndex()
		return err == nil && first > index
	})
}

func TestALoneServerLeadsWithoutWaitingForATimeout(t *testing.T) {
	store := state.NewStore()
	n, err := open(Config{ID: "a", Dir: datadir.Ephemeral(), Store: store, Bootstrap: true}, time.Hour)
	check(t, err)
	defer func() { check(t, n.Close()) }()
	eventually(t, "the lead", n.IsLeader)

	outcome, err := n.Apply(t.Context(), setKey("k", "v"))
	check(t, err)
	if entry := store.View().Key("k"); entry == nil || entry.ModifyIndex != outcome.Index || outcome.Index < 2 {
		t.Errorf("after a write at index %d, the key is %+v", outcome.Index, entry)
	}
	check(t, n.VerifyLeader(t.Context()))
	_, err = n.Apply(t.Context(), &state.WriteKey{Op: model.KVOp{Verb: model.VerbCAS, Key: "k"}})
	if model.KindOf(err) != model.KindConflict {
		t.Errorf("a failed CAS gave %v, want the command's own error", err)
	}
}

func TestARestartKeepsEveryWriteAndItsIndex(t *testing.T) {
	for name, compaction := range map[string]Compaction{"from the log": {}, "from a snapshot": eager} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, s := startAlone(t, compaction)
			indexes := map[string]uint64{}
			for round := range 3 {
				for i := range 20 {
					key := fmt.Sprint(round, "/", i)
					indexes[key] = c.put(key, key)
				}
				if compaction == eager {
					c.compactPast(s, s.raft.LastIndex()-10)
				}
				s.stop()
				check(t, s.tryStart(true))
				c.leader()
				for key, index := range indexes {
					if e := s.store.View().Key(key); e == nil || string(e.Value) != key || e.ModifyIndex != index {
						t.Fatalf("after restart %d, %s is %+v, want index %d", round, key, e, index)
					}
				}
			}
		})
	}
}

func TestWritesThatRaceCloseAreSettledAndHonest(t *testing.T) {
	t.Parallel()
	c, s := startAlone(t, Compaction{})
	node := s.Node
	var results sync.Map
	var writers sync.WaitGroup
	for w := range 32 {
		writers.Go(func() {
			for i, err := 0, error(nil); err == nil; i++ {
				key := fmt.Sprint(w, "/", i)
				_, err = node.Apply(context.Background(), setKey(key, "v"))
				results.Store(key, err)
			}
		})
	}
	check(t, node.WaitApplied(t.Context(), 500))
	s.stop()
	writers.Wait()
	s.start()
	c.leader()
	for key, result := range results.Range {
		if err, _ := result.(error); err == nil {
			s.wantValue(key.(string), "v")
		} else if model.KindOf(err) == model.KindNotApplied {
			s.wantValue(key.(string), "")
		} else if !model.IsPassing(err) {
			t.Errorf("%s: %v is not a passing error", key, err)
		}
	}
}

func TestADamagedDiskIsRefusedWithTheCure(t *testing.T) {
	flip := func(t *testing.T, pattern string, at func([]byte) int) {
		files, _ := filepath.Glob(pattern)
		if len(files) == 0 {
			t.Fatalf("no file matches %s", pattern)
		}
		for _, file := range files {
			content, err := os.ReadFile(file)
			check(t, err)
			content[at(content)] ^= 1
			check(t, os.WriteFile(file, content, 0o600))
		}
	}
	for _, test := range []struct {
		name      string
		compacted bool
		damage    func(t *testing.T, raftDir string)
	}{
		{"a bit in the log", false, func(t *testing.T, dir string) {
			flip(t, dir+"/log/*", func(b []byte) int { return bytes.Index(b, []byte("precious")) })
		}},
		{"a bit in the votes", false, func(t *testing.T, dir string) {
			flip(t, dir+"/votes", func(b []byte) int { return len(b) - 5 })
		}},
		{"no list of segments", false, func(t *testing.T, dir string) { check(t, os.Remove(dir+"/segments")) }},
		{"a bit in the snapshot", true, func(t *testing.T, dir string) {
			flip(t, dir+"/snapshots/*/state.bin", func(b []byte) int { return len(b) / 2 })
		}},
		{"no snapshot", true, func(t *testing.T, dir string) { check(t, os.RemoveAll(dir+"/snapshots")) }},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			c, s := startAlone(t, eager)
			index := c.put("k", "precious")
			c.put("later", "")
			if test.compacted {
				c.compactPast(s, index)
			}
			s.stop()
			test.damage(t, filepath.Join(s.path, "raft"))
			if err := s.tryStart(true); err == nil || !strings.Contains(err.Error(), "empty data directory") {
				t.Errorf("start gave %v, want a refusal that names the cure", err)
			}
		})
	}
}

func TestATornLastWriteIsDropped(t *testing.T) {
	t.Parallel()
	c, s := startAlone(t, Compaction{})
	c.put("kept", "whole")
	c.put("torn", "the last write")
	s.stop()
	check(t, os.Remove(filepath.Join(s.path, committedFile)))
	files, _ := filepath.Glob(filepath.Join(s.path, "raft/log/*"))
	content, err := os.ReadFile(files[0])
	check(t, err)
	clear(content[bytes.Index(content, []byte("last write")):][:5])
	check(t, os.WriteFile(files[0], content, 0o600))

	s.start()
	c.put("after", "fine")
	s.wantValue("kept", "whole")
	s.wantValue("torn", "")
	s.wantValue("after", "fine")
}

func TestALogThatStoppedBetweenTwoSegmentsTakesWritesAgain(t *testing.T) {
	t.Parallel()
	c, s := startAlone(t, Compaction{})
	list := filepath.Join(s.path, segmentsFile)
	listBefore, err := os.ReadFile(list)
	check(t, err)
	large := strings.Repeat("x", s.storage.disk.segmentSize())
	c.put("seals", large)
	logs := filepath.Join(s.path, "raft/log/*")
	eventually(t, "a second segment", func() bool { files, _ := filepath.Glob(logs); return len(files) == 2 })
	s.stop()
	files, _ := filepath.Glob(logs)
	check(t, errors.Join(os.Remove(files[1]), os.WriteFile(list, listBefore, 0o600)))

	s.start()
	c.put("after", "fine")
	s.wantValue("seals", large)
	s.wantValue("after", "fine")
}

func TestACommandFromANewerVersionStopsTheServer(t *testing.T) {
	t.Parallel()
	_, s := startAlone(t, Compaction{})
	check(t, s.raft.ApplyLog(newEntry(kindCommands+1, nil), 0).Error())
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	if err := s.Wait(ctx); !errors.Is(err, state.ErrUndecodable) {
		t.Fatalf("Wait = %v, want ErrUndecodable", err)
	}
	if _, err := s.Apply(ctx, setKey("k", "v")); err == nil {
		t.Error("a write after the fault was acknowledged")
	}
	s.wantValue("k", "")
}

func TestRaftFilesArePrivate(t *testing.T) {
	t.Parallel()
	c, s := startAlone(t, eager)
	c.compactPast(s, 1)
	s.stop()
	check(t, filepath.WalkDir(filepath.Join(s.path, "raft"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || entry.Name() == "meta.json" { // which holds only indexes and IDs
			return err
		}
		info, err := entry.Info()
		if err == nil && info.Mode().Perm() != 0o600 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
}

func (d *disk) pretendFree(bytes uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.space = func() (datadir.Space, error) { return datadir.Space{Free: bytes, Total: 1 << 30}, nil }
	d.measureLocked()
}

func TestAQuickWriterStopsAtTheReserveThoughTheReadingIsRecent(t *testing.T) {
	t.Parallel()
	c, s := startAlone(t, Compaction{})
	disk := s.storage.disk
	disk.mu.Lock()
	disk.space = func() (datadir.Space, error) { return datadir.Space{Free: 1, Total: 1 << 30}, nil }
	disk.readAt = time.Now().Add(time.Hour)
	disk.mu.Unlock()
	c.put("k", "admitted on the old reading")
	if _, err := s.Apply(t.Context(), setKey("k", "refused")); !errors.Is(err, errDiskFull) {
		t.Errorf("Apply = %v, want errDiskFull", err)
	}
}

func TestAFullDiskFailsWritesAndKeepsTheLead(t *testing.T) {
	t.Parallel()
	c, s := startAlone(t, Compaction{})
	disk := s.storage.disk
	disk.pretendFree(disk.reserve - 1)
	if _, err := s.Apply(t.Context(), setKey("k", "refused")); !errors.Is(err, errDiskFull) {
		t.Fatalf("Apply = %v, want errDiskFull", err)
	}
	check(t, s.VerifyLeader(t.Context()))
	s.wantValue("k", "")

	disk.pretendFree(1 << 30)
	c.put("k", "taken")
}

func TestALogThatCouldNotStartASegmentRecoversByItself(t *testing.T) {
	t.Parallel()
	c, s := startAlone(t, Compaction{})
	// A directory in its place makes saving the list of segments fail.
	list := filepath.Join(s.path, segmentsFile)
	check(t, errors.Join(os.Rename(list, list+".aside"), os.Mkdir(list, 0o700)))
	large := strings.Repeat("x", s.storage.disk.segmentSize())
	c.put("seals", large)
	if _, err := s.Apply(t.Context(), setKey("refused", "v")); err == nil {
		t.Fatal("a write was taken with no segment to hold it")
	}
	check(t, errors.Join(os.Remove(list), os.Rename(list+".aside", list)))
	c.put("after", "fine")
	s.stop()
	s.start()
	c.settle()
	s.wantValue("seals", large)
	s.wantValue("refused", "")
	s.wantValue("after", "fine")
}
