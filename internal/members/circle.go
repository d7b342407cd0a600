package members

import (
	"strings"

	"github.com/legate-mesh/legate/internal/link"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
)

// circle is the other servers as this one knows them, and its rules for taking one in.
type circle struct {
	*Node
	store    *state.Store
	peers    *peerFile
	links    *peerLinks
	hasState func() bool // Raft's
}

// vouchedFor reports whether the cluster has recorded remote's key as a server'c.
// A certificate shows that too, since a server signs its own only once it is recorded.
func (c *circle) vouchedFor(remote *link.Remote) bool {
	view := c.store.View()
	if m := view.Member(remote.Profile.Node.ID); m != nil && m.Key == remote.Key && m.IsServer() {
		return true
	}
	return !remote.Cluster.IsZero() && remote.Cluster == c.cluster() && view.ExpelledAt(remote.Key) == 0
}

// knows reports whether remote needs no proof to be taken for a server.
func (c *circle) knows(remote *link.Remote) bool {
	p, filed := c.peers.get(remote.Profile.Node.ID)
	return filed && p.Key == remote.Key && !p.expelled(c.store.View()) || c.vouchedFor(remote)
}

// check refuses a server that could not be of this cluster, whatever it proves.
func (c *circle) check(remote *link.Remote) error {
	node := remote.Profile.Node
	if own := c.cluster(); !own.IsZero() && !remote.Cluster.IsZero() && own != remote.Cluster {
		return model.Denied("the servers %q and %q are of different clusters, which cannot be merged: to move one, start it on an empty data directory, without -bootstrap",
			node.Node, c.cfg.NodeName)
	}
	live := []link.Remote{{Key: c.self.Identity.Key(), Profile: c.Profile()}}
	for _, p := range c.peers.all() {
		if _, linked := c.links.to(p.id()); linked {
			live = append(live, link.Remote{Key: p.Key, Profile: p.Profile})
		}
	}
	for _, other := range live {
		switch {
		case other.Key == remote.Key:
		case other.Profile.Node.ID == node.ID:
			return model.Conflict("node ID %s is in use by the live server %q: give each agent its own node_id and data directory", node.ID, other.Profile.Node.Node)
		case strings.EqualFold(other.Profile.Node.Node, node.Node):
			return model.Conflict("node name %q is in use by a live server with another key: choose another name with -node, or stop that server", node.Node)
		}
	}
	return nil
}

// meet files a server that has passed a handshake, by proof or by a key that was known.
func (c *circle) meet(remote *link.Remote, proof model.Proof) peer {
	met := peer{Profile: remote.Profile, Key: remote.Key, Proof: proof}
	if proof != "" {
		met.ProvedAt = c.store.View().ExpelledAt(remote.Key)
	}
	return c.peers.meet(met, c.vouchedFor(remote) || !c.hasState())
}
