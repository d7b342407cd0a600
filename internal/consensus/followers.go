package consensus

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/legate-mesh/legate/internal/retry"
	"github.com/legate-mesh/legate/internal/watch"
)

// noticeDelay gives the next append the chance to carry the news of a commit.
const noticeDelay = time.Millisecond

// followers is what a leader knows of the other servers during one term. It
// learns from the replies to Raft's appends, and sends empty ones of its own
// to confirm the lead and to announce commits.
type followers struct {
	ctx      context.Context // ends with the term
	term     uint64
	self     raft.ServerID
	raft     *raft.Raft
	wire     *raft.NetworkTransport
	log      *slog.Logger
	couriers *sync.WaitGroup // the Node's
	patience time.Duration   // silence for this long is worth a warning

	// Each check of the lead is a numbered round. A reply counts for the rounds
	// that had been asked for when its request left.
	confirmed watch.Value[uint64]

	mu    sync.Mutex
	asked uint64
	byID  map[raft.ServerID]*follower
}

// follower's fields are guarded by followers.mu.
type follower struct {
	wake signal

	progress
	answered uint64 // the last round
	told     uint64 // the commit index
	warned   bool
}

// progress is how far a server has followed the leader.
type progress struct {
	heard       time.Time // its last reply, or when the leader first looked for one
	index, term uint64    // of the last entry known to match the leader's
}

// send makes one append, and records its reply.
func (f *followers) send(id raft.ServerID, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	f.mu.Lock()
	peer, round := f.peerLocked(id), f.asked
	f.mu.Unlock()

	err := f.wire.AppendEntries(id, raft.ServerAddress(id), req, resp)

	f.mu.Lock()
	defer f.mu.Unlock()
	if err != nil {
		if !peer.warned && f.ctx.Err() == nil && time.Since(peer.heard) > f.patience {
			peer.warned = true
			f.log.Warn("a server does not answer", "server", id, "error", err)
		}
		return err
	}
	if resp.Term != f.term {
		return nil
	}
	if peer.warned {
		peer.warned = false
		f.log.Info("a server answers again", "server", id)
	}
	peer.heard = time.Now()
	peer.record(req, resp)
	if round > peer.answered {
		peer.answered = round
		f.tallyLocked()
	}
	if f.untoldLocked(peer) > 0 {
		peer.wake.raise()
	}
	return nil
}

func (p *follower) record(req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) {
	index, term := req.PrevLogEntry, req.PrevLogTerm
	if n := len(req.Entries); n > 0 {
		index, term = req.Entries[n-1].Index, req.Entries[n-1].Term
	}
	switch {
	case !resp.Success && req.PrevLogEntry <= p.index && resp.NoRetryBackoff:
		p.index, p.term, p.told = 0, 0, 0 // it has lost its log
	case resp.Success && index >= p.index:
		p.index, p.term, p.told = index, term, max(p.told, req.LeaderCommitIndex)
	}
}

// peerLocked returns a server's record, and starts its courier at first sight.
func (f *followers) peerLocked(id raft.ServerID) *follower {
	peer := f.byID[id]
	if peer == nil {
		peer = &follower{wake: newSignal(), progress: progress{heard: time.Now()}}
		f.byID[id] = peer
		if f.ctx.Err() == nil {
			peer.wake.raise()
			f.couriers.Go(func() { f.courier(id, peer) })
		}
	}
	return peer
}

// untoldLocked returns the commit index that peer could be told, or 0 if it
// would be no news.
func (f *followers) untoldLocked(peer *follower) uint64 {
	if commit := min(f.raft.CommitIndex(), peer.index); commit > peer.told {
		return commit
	}
	return 0
}

// courier sends one server what Raft would send only on its next timer.
func (f *followers) courier(id raft.ServerID, peer *follower) {
	backoff := retry.Backoff{Min: 10 * time.Millisecond, Max: 250 * time.Millisecond}
	for {
		select {
		case <-peer.wake:
		case <-f.ctx.Done():
			return
		}
		if !f.includes(id) {
			f.mu.Lock()
			delete(f.byID, id)
			f.mu.Unlock()
			return
		}
		req, urgent := f.errand(peer)
		if req != nil && !urgent && retry.Sleep(f.ctx, noticeDelay) {
			news := req.LeaderCommitIndex
			if req, urgent = f.errand(peer); !urgent && f.hasTold(peer, news) {
				peer.wake.raise() // any later commit gets its own delay
				continue
			}
		}
		if req == nil || f.ctx.Err() != nil {
			continue
		}
		var resp raft.AppendEntriesResponse
		if err := f.send(id, req, &resp); err == nil && resp.Success {
			backoff.Reset()
		} else if backoff.Wait(f.ctx) {
			peer.wake.raise()
		}
	}
}

// errand returns the empty append that peer is due, if any. It is urgent when
// a reader waits for the reply.
func (f *followers) errand(peer *follower) (req *raft.AppendEntriesRequest, urgent bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	confirmed, _ := f.confirmed.Get()
	commit, urgent := f.untoldLocked(peer), f.asked > max(peer.answered, confirmed)
	if commit == 0 && !urgent {
		return nil, false
	}
	req = &raft.AppendEntriesRequest{RPCHeader: rpcHeader(f.self), Term: f.term}
	if commit > 0 {
		req.PrevLogEntry, req.PrevLogTerm, req.LeaderCommitIndex = peer.index, peer.term, commit
	}
	return req, urgent
}

func (f *followers) hasTold(peer *follower, commit uint64) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return peer.told >= commit
}

func rpcHeader(self raft.ServerID) raft.RPCHeader {
	return raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(self), Addr: []byte(self)}
}

// announce has every follower told of the newest commit.
func (f *followers) announce() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, peer := range f.byID {
		peer.wake.raise()
	}
}

// confirm returns nil once a majority of the voters have accepted this term in
// reply to a request that left after the call began.
//
// Raft's own VerifyLeader is not enough for a linearizable read: it counts
// replies that were already on their way, and those of non-voters.
func (f *followers) confirm(ctx context.Context) error {
	f.mu.Lock()
	f.asked++
	round := f.asked
	f.tallyLocked()
	f.mu.Unlock()
	f.announce()
	for {
		confirmed, changed := f.confirmed.Get()
		if confirmed >= round {
			return nil
		}
		select {
		case <-changed:
		case <-f.ctx.Done():
			return errNotLeader
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// tallyLocked publishes the highest round that a majority has answered.
func (f *followers) tallyLocked() {
	var rounds []uint64
	for _, server := range servers(f.raft) {
		switch {
		case server.Suffrage != raft.Voter:
		case server.ID == f.self:
			rounds = append(rounds, f.asked)
		default:
			rounds = append(rounds, f.peerLocked(server.ID).answered)
		}
	}
	// The list of servers counts only if it was this term's.
	if len(rounds) == 0 || leadingTerm(f.raft) != f.term {
		return
	}
	slices.Sort(rounds)
	majority := rounds[(len(rounds)-1)/2]
	if confirmed, _ := f.confirmed.Get(); majority > confirmed {
		f.confirmed.Set(majority)
	}
}

func (f *followers) includes(id raft.ServerID) bool {
	return slices.ContainsFunc(servers(f.raft), func(s raft.Server) bool { return s.ID == id })
}

func (f *followers) progressOf(id raft.ServerID) progress {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.peerLocked(id).progress
}

// dismiss ends the couriers' work, after the term's context has ended. It does
// not wait for one that is in a call: that takes as long as the server at the
// other end stays silent, and the next term must not be held up.
func (f *followers) dismiss() {
	f.mu.Lock()
	defer f.mu.Unlock()
	clear(f.byID) // taking the lock also waits for a courier that is being started
}
