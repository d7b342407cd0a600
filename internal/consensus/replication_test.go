package consensus

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/legate-mesh/legate/internal/model"
)

func TestOnlyTheLeaderWritesAndEveryServerFollows(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, Compaction{})
	c.put("k", "v")
	c.settle()
	for _, s := range c.followers() {
		s.wantValue("k", "v")
		if _, err := s.Apply(t.Context(), setKey("k", "other")); model.KindOf(err) != model.KindNotApplied {
			t.Errorf("Apply on a follower = %v, want KindNotApplied", err)
		}
		if err := s.VerifyLeader(t.Context()); err == nil {
			t.Error("a follower verified its lead")
		}
		eventually(t, "the leader's name", func() bool { id, _ := s.Leader(); return id == c.leader().id })
	}
}

// With timeouts of an hour, only the couriers can bring the news of a commit,
// and only the closed port can start an election.
func TestNeitherACommitNorADeadLeaderWaitsForATimer(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.timeout = time.Hour
	c.form(3, Compaction{})
	check(t, c.leader().VerifyLeader(t.Context()))
	c.put("k", "v")
	c.settle()
	c.leader().stop()
	c.leader().wantValue("k", "v")
	c.settle()
}

func TestACutOffLeaderConfirmsNothingAndIsReplaced(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, Compaction{})
	old := c.leader()
	old.isolate(true)
	var calls sync.WaitGroup
	calls.Go(func() {
		if err := old.VerifyLeader(t.Context()); !model.IsPassing(err) {
			t.Errorf("VerifyLeader = %v, want a passing error", err)
		}
	})
	calls.Go(func() {
		if _, err := old.Apply(t.Context(), setKey("lost", "v")); !model.IsPassing(err) {
			t.Errorf("Apply = %v, want a passing error", err)
		}
	})
	calls.Wait()
	c.put("k", "new")
	old.isolate(false)
	c.settle()
	old.wantValue("k", "new")
	old.wantValue("lost", "")
}

func TestANonVoterCannotConfirmTheLead(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, Compaction{})
	replica := c.add()
	replica.start()
	check(t, c.onLeader(func(s *server) error { return s.AddPeer(t.Context(), replica.id) }))
	c.settle()
	leader, voter := c.leader(), c.followers()[0]
	voter.isolate(true)
	if err := leader.VerifyLeader(t.Context()); err == nil {
		t.Error("the lead was confirmed by a server with no vote")
	}
}

// This is hashicorp/raft issue 697. The old leader's log has a tail that was
// never committed, and that ends before or after the snapshot it is sent.
func TestAServerWithADivergedLogCatchesUpFromASnapshot(t *testing.T) {
	for name, diverged := range map[string]int{"short tail": 3, "long tail": 900} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, 3, eager)
			old := c.leader()
			old.isolate(true)
			common := old.raft.LastIndex()
			var writers sync.WaitGroup
			for i := range diverged {
				writers.Go(func() { _, _ = old.Apply(t.Context(), setKey(fmt.Sprint("lost/", i), "v")) })
			}
			writers.Wait()
			for _, s := range c.reachable() {
				c.compactPast(s, common+5)
			}
			// Until a restart, compacted entries can still be read from the open segment.
			for _, s := range c.reachable() {
				s.stop()
				s.start()
			}
			c.put("k", "v")
			old.isolate(false)
			c.settle()
			if installed, err := newestSnapshot(old.storage.snapshots); err != nil || installed.Index <= common {
				t.Fatalf("no snapshot was installed: %+v, %v", installed, err)
			}
			for range 3 {
				c.settle() // appends work after the snapshot too
			}
			old.wantValue("k", "v")
			if lost := old.store.View().Keys("lost/"); len(lost) > 0 {
				t.Errorf("%d uncommitted writes survived", len(lost))
			}
			old.stop()
			old.start()
			c.settle()
			old.wantValue("k", "v")
		})
	}
}

// This is the guard for hashicorp/raft issue 695.
func TestHeartbeatsGoThroughTheMainLoop(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1, Compaction{})
	s := c.leader()
	var wire raft.Transport = s.transport
	wire.SetHeartbeatHandler(func(rpc raft.RPC) { rpc.Respond(nil, errors.New("took the fast path")) })
	heartbeat := raft.AppendEntriesRequest{RPCHeader: rpcHeader("other"), Term: 1 << 20}
	check(t, s.transport.NetworkTransport.AppendEntries(s.Node.id, raft.ServerAddress(s.id), &heartbeat, new(raft.AppendEntriesResponse)))
	if _, ok := wire.(raft.WithPreVote); !ok {
		t.Error("the transport hides pre-votes")
	}
}

func TestAServerRestartedWithoutAMajorityHasItsLastState(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, Compaction{})
	index := c.put("k", "v")
	c.settle()
	for _, s := range c.servers {
		s.stop()
	}
	first := c.servers[0]
	first.start()
	first.wantValue("k", "v")

	c.servers[1].start()
	c.settle()
	if got := first.store.View().Key("k").ModifyIndex; got != index {
		t.Errorf("the write has index %d after the log was offered again, want %d", got, index)
	}
}

func TestAWipedServerIsFilledAgain(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, Compaction{})
	c.put("k", "v")
	wiped := c.followers()[0]
	wiped.stop()
	check(t, os.RemoveAll(wiped.path))
	wiped.start()
	c.settle()
	wiped.wantValue("k", "v")
}

func TestLeadRunsForEachTermAndEndsWithIt(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, Compaction{})
	first := c.followers()[0]
	terms := make(chan context.Context, 16)
	ctx, cancel := context.WithCancel(t.Context())
	var leading sync.WaitGroup
	defer leading.Wait()
	defer cancel()
	leading.Go(func() { first.Lead(ctx, func(term context.Context) { terms <- term }) })

	for range 2 {
		eventually(t, "the lead to move", func() bool {
			_ = c.leader().TransferLead(ctx, first.id)
			return c.leader() == first
		})
		term := <-terms
		eventually(t, "the lead to move on", func() bool { return first.Leave(ctx) == nil })
		eventually(t, "the term to end", func() bool { return term.Err() != nil })
	}
	err := c.onLeader(func(s *server) error { return s.TransferLead(ctx, "nobody") })
	if model.KindOf(err) != model.KindRefused {
		t.Errorf("a transfer to an unknown server gave %v", err)
	}
}

func TestPeersAreAddedPromotedAndRemoved(t *testing.T) {
	t.Parallel()
	c, first := startAlone(t, Compaction{})
	c.put("k", "v")
	second := c.add()
	second.start()
	if second.HasState() {
		t.Error("a new server has state")
	}
	votes := func() (all []bool) {
		for _, peer := range c.leader().Peers() {
			all = append(all, peer.Voter)
		}
		return all
	}
	for _, step := range []struct {
		change func(*Node, context.Context, string) error
		votes  []bool
	}{
		{(*Node).AddPeer, []bool{true, false}},
		{(*Node).Demote, []bool{true, false}},
		{(*Node).Promote, []bool{true, true}},
	} {
		check(t, c.onLeader(func(s *server) error { return step.change(s.Node, t.Context(), second.id) }))
		if got := votes(); !slices.Equal(got, step.votes) {
			t.Fatalf("votes = %v, want %v", got, step.votes)
		}
	}
	c.settle()
	second.wantValue("k", "v")

	check(t, c.onLeader(func(s *server) error { return s.RemovePeer(t.Context(), first.id) }))
	first.stop()
	c.put("k", "alone")
	check(t, second.RemovePeer(t.Context(), "absent"))
	if err := second.RemovePeer(t.Context(), second.id); model.KindOf(err) != model.KindRefused {
		t.Errorf("removing the last voter gave %v", err)
	}
}

func TestARemovalThatWouldLoseTheMajorityIsRefused(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, Compaction{})
	dead := c.followers()[0]
	dead.stop()
	eventually(t, "silence", func() bool {
		return slices.ContainsFunc(c.leader().Peers(), func(p Peer) bool { return p.ID == dead.id && p.Silence > testTimeout })
	})
	err := c.onLeader(func(s *server) error { return s.RemovePeer(t.Context(), c.followers()[0].id) })
	if model.KindOf(err) != model.KindRefused {
		t.Errorf("removing the live follower gave %v", err)
	}
	check(t, c.onLeader(func(s *server) error { return s.RemovePeer(t.Context(), dead.id) }))
	c.settle()
}

func TestALeaderWithAFullDiskHandsOver(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, Compaction{})
	full := c.leader()
	disk := full.storage.disk
	disk.pretendFree(0)
	eventually(t, "a write", func() bool {
		_, err := c.leader().Apply(t.Context(), setKey("k", "v"))
		return err == nil
	})
	full.wantValue("k", "")

	disk.pretendFree(1 << 30)
	c.settle()
	full.wantValue("k", "v")
}

func TestAFollowerBehindAFirewallStartsNoElection(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.firewall = errRefused // which looks just like a dead leader
	c.form(3, Compaction{})
	follower := c.followers()[0]
	follower.isolate(true)
	term := follower.raft.CurrentTerm()
	eventually(t, "the follower to give its leader up", func() bool { return follower.raft.State() == raft.Candidate })
	time.Sleep(testTimeout) // for an election to show
	if now := follower.raft.CurrentTerm(); now != term {
		t.Errorf("the term went from %d to %d, which will unseat the leader", term, now)
	}
}
