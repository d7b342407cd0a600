package consensus

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/retry"
)

// Peer is a server in Raft's configuration.
type Peer struct {
	ID    string
	Voter bool

	// The leader alone knows the rest. On other servers it is zero.
	Silence   time.Duration // for how long its reply to a heartbeat has been overdue
	LastIndex uint64        // of the last log entry that it is known to hold; 0 before its first reply
	LastTerm  uint64
}

// answers reports whether the leader can count on a peer.
func (n *Node) answers(peer Peer) bool { return peer.LastIndex > 0 && peer.Silence < n.timeout/2 }

// Peers returns the servers in the newest configuration that this one has.
func (n *Node) Peers() []Peer {
	t := n.currentTerm()
	heartbeatInterval := n.timeout / 5 // the longest that Raft leaves between two
	var peers []Peer
	for _, server := range servers(n.raft) {
		p := progress{heard: time.Now()}
		switch {
		case t == nil:
		case server.ID == n.id:
			p = progress{heard: p.heard, index: n.raft.LastIndex(), term: t.number}
		default:
			p = t.followers.progressOf(server.ID)
		}
		peers = append(peers, Peer{
			ID: string(server.ID), Voter: server.Suffrage == raft.Voter,
			Silence: max(time.Since(p.heard)-heartbeatInterval, 0), LastIndex: p.index, LastTerm: p.term,
		})
	}
	return peers
}

// settledPeers is Peers, after giving each voter the time to answer a new leader.
func (n *Node) settledPeers() []Peer {
	for began := time.Now(); ; {
		t, peers := n.currentTerm(), n.Peers()
		awaited := slices.ContainsFunc(peers, func(p Peer) bool { return p.Voter && p.LastIndex == 0 && p.Silence < n.timeout/2 })
		if t == nil || !awaited || time.Since(began) > n.timeout || !retry.Sleep(t.ctx, 5*time.Millisecond) {
			return peers
		}
	}
}

func servers(r *raft.Raft) []raft.Server { return r.GetConfiguration().Configuration().Servers }

func voters(r *raft.Raft) []raft.ServerID {
	var ids []raft.ServerID
	for _, server := range servers(r) {
		if server.Suffrage == raft.Voter {
			ids = append(ids, server.ID)
		}
	}
	return ids
}

func allVoters(ids []string) raft.Configuration {
	var c raft.Configuration
	for _, id := range slices.Sorted(slices.Values(ids)) {
		c.Servers = append(c.Servers, raft.Server{Suffrage: raft.Voter, ID: raft.ServerID(id), Address: raft.ServerAddress(id)})
	}
	return c
}

// HasState reports whether this server has ever been part of a cluster.
func (n *Node) HasState() bool { return n.raft.LastIndex() > 0 }

// Bootstrap starts a new cluster of the given voters, among them this server.
// Any number of them may call it, with the same set. On a server that is
// already in a cluster it does nothing.
func (n *Node) Bootstrap(voterIDs []string) error {
	switch err := n.raft.BootstrapCluster(allVoters(voterIDs)).Error(); {
	case errors.Is(err, raft.ErrCantBootstrap):
		return nil
	case err != nil:
		return err
	}
	n.checkTimeoutNow()
	return nil
}

// AddPeer starts to replicate to a server, which has no vote. The server must
// be reachable: a dead one may still be listed as alive, as after a recovery.
func (n *Node) AddPeer(ctx context.Context, id string) error {
	return n.whileLeading(ctx, 1, func() error {
		if err := n.knock(raft.ServerID(id), n.timeout); err != nil {
			return model.NotApplied("server %s cannot be reached: %w", id, err)
		}
		return n.raft.AddNonvoter(raft.ServerID(id), raft.ServerAddress(id), 0, commitTimeout).Error()
	})
}

// Promote gives a server a vote.
func (n *Node) Promote(ctx context.Context, id string) error {
	return n.whileLeading(ctx, 1, func() error {
		return n.raft.AddVoter(raft.ServerID(id), raft.ServerAddress(id), 0, commitTimeout).Error()
	})
}

// Demote takes a server's vote away, and goes on replicating to it.
func (n *Node) Demote(ctx context.Context, id string) error {
	return n.withdraw(ctx, id, n.raft.DemoteVoter)
}

// RemovePeer takes a server out of the configuration, if it is in it. A leader
// that removes itself steps down.
func (n *Node) RemovePeer(ctx context.Context, id string) error {
	return n.withdraw(ctx, id, n.raft.RemoveServer)
}

// withdraw takes a vote out of the configuration, unless the voters that would
// be left have no majority in touch: that change could never be committed, nor undone.
func (n *Node) withdraw(ctx context.Context, id string, change func(raft.ServerID, uint64, time.Duration) raft.IndexFuture) error {
	return n.whileLeading(ctx, 1, func() error {
		peers := n.settledPeers()
		if !slices.ContainsFunc(peers, func(p Peer) bool { return p.ID == id }) {
			return nil
		}
		var left, inTouch int
		for _, peer := range peers {
			if peer.Voter && peer.ID != id {
				left++
				if n.answers(peer) {
					inTouch++
				}
			}
		}
		if inTouch <= left/2 {
			return model.Refused("without server %s the cluster would have %d voters, of which %d answer, and so no majority; remove the dead servers or add another first", id, left, inTouch)
		}
		return change(raft.ServerID(id), 0, commitTimeout).Error()
	})
}
