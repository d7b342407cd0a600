package consensus

import (
	"context"
	"errors"

	"github.com/hashicorp/raft"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/retry"
)

// TransferLead hands the lead to the voter with the given ID or, if that is
// empty, to the one that is furthest ahead. It returns once this server has
// heard from its heir.
func (n *Node) TransferLead(ctx context.Context, id string) error {
	if id == string(n.id) && n.IsLeader() {
		return nil
	}
	err := n.whileLeading(ctx, 1, func() error {
		heir, err := n.chooseHeir(id)
		if err != nil {
			return err
		}
		err = n.raft.LeadershipTransferToServer(heir, raft.ServerAddress(heir)).Error()
		if err != nil && !errors.Is(err, raft.ErrNotLeader) {
			return model.Refused("server %s did not take the lead: %w", heir, err)
		}
		return err
	})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 3*n.timeout)
	defer cancel()
	for {
		leader, changed := n.Leader()
		if leader != "" && leader != string(n.id) {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return model.Refused("this server stepped down, and no other has taken the lead (see `legate operator raft list-peers -stale`)")
		}
	}
}

func (n *Node) chooseHeir(wanted string) (raft.ServerID, error) {
	var best Peer
	for _, peer := range n.settledPeers() {
		fit := peer.Voter && peer.ID != string(n.id) && n.answers(peer)
		if fit && (wanted == "" || wanted == peer.ID) && peer.LastIndex >= best.LastIndex {
			best = peer
		}
	}
	switch {
	case best.ID != "":
		return raft.ServerID(best.ID), nil
	case wanted != "":
		return "", model.Refused("cannot find peer: server %.80q is not a voter that answers (see `legate operator raft list-peers`)", wanted)
	}
	return "", model.Refused("cannot find peer: no other voter answers (see `legate operator raft list-peers`)")
}

// Leave prepares this server to go: a leader hands over. The caller then
// reports the server as left, and autopilot removes it.
func (n *Node) Leave(ctx context.Context) error {
	if len(voters(n.raft)) < 2 {
		return nil
	}
	if err := n.TransferLead(ctx, ""); !errors.Is(err, errNotLeader) {
		return err
	}
	return nil
}

// handOverIfFull gives the lead away when this server's disk fills up, so that
// the others can go on taking writes. It does so once until there is room
// again, or servers that share a disk would pass the lead round for ever.
func (n *Node) handOverIfFull(ctx context.Context) {
	handedOver := false
	for retry.Sleep(ctx, n.timeout) {
		switch {
		case !n.IsLeader() && !handedOver:
		case n.storage.disk.admits(0):
			handedOver = false
		case !handedOver:
			handedOver = n.TransferLead(ctx, "") == nil
		}
	}
}
