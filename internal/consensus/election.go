package consensus

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/raft"

	"github.com/legate-mesh/legate/internal/retry"
)

// Left alone, Raft notices a silent leader after one to three timeouts, and a
// failed round costs one or two more. Short timeouts would fix that, and unseat
// the leader of any busy machine. So the timeout stays long, and this file
// takes the slack out. It only moves the moment of an election, which Raft's
// safety does not depend on.

const (
	canvassInterval = 40 * time.Millisecond
	rivalsTurn      = 200 * time.Millisecond // ample for one election
)

// watchLeader starts an election as soon as the leader is known to be dead, or
// has been silent for the timeout.
func (n *Node) watchLeader(ctx context.Context) {
	timer := time.NewTimer(n.timeout)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-n.transport.streams.hungUp:
			n.succeedIfDead(ctx)
		case <-timer.C:
			// If this process was the one that stalled, heartbeats are waiting.
			if n.silence() >= n.timeout && retry.Sleep(ctx, canvassInterval+rand.N(canvassInterval)) {
				n.checkTimeoutNow()
			}
		}
		if left := n.timeout - n.silence(); left > 0 {
			timer.Reset(left)
		} else {
			timer.Reset(n.timeout / 2)
		}
	}
}

// hurryElection spares a server that is the only voter the wait for a leader
// that cannot exist.
func (n *Node) hurryElection() {
	if slices.Equal(voters(n.raft), []raft.ServerID{n.id}) {
		n.checkTimeoutNow()
	}
}

// silence returns how long a follower has not heard from a leader.
func (n *Node) silence() time.Duration {
	if n.raft.State() != raft.Follower {
		return 0
	}
	return time.Since(n.raft.LastContact())
}

// checkTimeoutNow has a follower compare its silence with the timeout at once,
// which Raft does whenever the timeout is lowered.
func (n *Node) checkTimeoutNow() {
	n.retune(func(c *raft.ReloadableConfig) { c.HeartbeatTimeout, c.ElectionTimeout = n.timeout+1, n.timeout+1 })
	n.retune(func(c *raft.ReloadableConfig) { c.HeartbeatTimeout = n.timeout })
}

// succeedIfDead runs when a connection from another server has ended. If the
// leader's port is closed too, its process is gone and waiting serves nothing.
func (n *Node) succeedIfDead(ctx context.Context) {
	_, leader := n.raft.LeaderWithID()
	heirs := slices.DeleteFunc(voters(n.raft), func(id raft.ServerID) bool { return id == leader })
	rank := slices.Index(heirs, n.id)
	if leader == "" || rank < 0 {
		return
	}
	backoff := retry.Backoff{Min: 10 * time.Millisecond, Max: n.timeout / 8}
	backoff.Wait(ctx) // lets Raft take the leader's last messages
	contact := n.raft.LastContact()
	// A heartbeat, or a vote for another, moves the last contact.
	unheard := func() bool {
		return ctx.Err() == nil && n.raft.State() == raft.Follower && n.raft.LastContact().Equal(contact)
	}
	for unheard() && time.Since(contact) < n.timeout/2 {
		if errors.Is(n.knock(leader, n.timeout/4), syscall.ECONNREFUSED) {
			// The heirs stand in turn, so as not to split the vote.
			if retry.Sleep(ctx, time.Duration(rank)*rivalsTurn) && unheard() && n.reachesMajority(heirs) && unheard() {
				n.standForElection()
			}
			return
		}
		backoff.Wait(ctx)
	}
}

// knock finds out whether a server takes a connection.
func (n *Node) knock(id raft.ServerID, timeout time.Duration) error {
	conn, err := n.transport.streams.Dial(raft.ServerAddress(id), timeout)
	if err == nil {
		_ = conn.Close()
	}
	return err
}

// reachesMajority tells a dead leader from a firewall that refuses this server
// alone. An early election has no pre-vote, so a server that held one while cut
// off would unseat the leader on its return.
func (n *Node) reachesMajority(heirs []raft.ServerID) bool {
	missing := (len(heirs)+1)/2 + 1
	for _, id := range heirs {
		if missing > 0 && (id == n.id || n.knock(id, n.timeout/4) == nil) {
			missing--
		}
	}
	return missing == 0
}

// standForElection sends this server the message by which a leader hands over.
func (n *Node) standForElection() {
	req := raft.TimeoutNowRequest{RPCHeader: rpcHeader(n.id)}
	if err := n.transport.TimeoutNow(n.id, raft.ServerAddress(n.id), &req, &raft.TimeoutNowResponse{}); err != nil {
		n.log.Debug("could not start an election early", "error", err)
	}
}

// campaign paces the pre-votes that come before an election.
type campaign struct {
	timeout time.Duration

	mu      sync.Mutex
	rival   raft.RequestPreVoteRequest // the best of those who asked lately
	rivalAt time.Time
}

// canvass asks one server for its pre-vote. A server refuses until its own
// timeout has passed, moments after ours, so a refusal is not taken as final.
func (c *campaign) canvass(ctx context.Context, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse, ask func() error) error {
	for start := time.Now(); ; {
		*resp = raft.RequestPreVoteResponse{}
		err := ask()
		if err == nil && resp.Granted {
			if c.outranked(req) {
				retry.Sleep(ctx, rivalsTurn)
			}
			return nil
		}
		if resp.Term > req.Term || time.Since(start) > c.timeout*3/4 || !retry.Sleep(ctx, canvassInterval) {
			return err
		}
	}
}

// noteRival records that another server asked for this one's pre-vote.
func (c *campaign) noteRival(req raft.RequestPreVoteRequest) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.rivalAt) > rivalsTurn || compareCandidates(&req, &c.rival) >= 0 {
		c.rival, c.rivalAt = req, time.Now()
	}
}

// outranked reports whether a better candidate is standing right now.
func (c *campaign) outranked(ours *raft.RequestPreVoteRequest) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Since(c.rivalAt) <= rivalsTurn && compareCandidates(&c.rival, ours) > 0
}

func compareCandidates(a, b *raft.RequestPreVoteRequest) int {
	return cmp.Or(cmp.Compare(a.LastLogTerm, b.LastLogTerm), cmp.Compare(a.LastLogIndex, b.LastLogIndex), bytes.Compare(a.ID, b.ID))
}
