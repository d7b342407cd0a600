package members

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/legate-mesh/legate/internal/link"
	"github.com/legate-mesh/legate/internal/model"
)

// cluster returns the cluster that this server belongs to, or zero before it has one.
func (s *Server) cluster() link.Fingerprint { return s.memory.get().Cluster }

// vouchedFor reports whether the cluster has recorded remote's key as a server's.
// A certificate shows that too, since a server signs its own only once it is recorded.
func (s *Server) vouchedFor(remote *link.Remote) bool {
	view := s.store.View()
	if m := view.Member(remote.Profile.Node.ID); m != nil && m.Key == remote.Key && m.IsServer() {
		return true
	}
	return !remote.Cluster.IsZero() && remote.Cluster == s.cluster() && view.ExpelledAt(remote.Key) == 0
}

// knowsServer reports whether remote needs no proof to be taken for a server.
func (s *Server) knowsServer(remote *link.Remote) bool {
	p, filed := s.peers.get(remote.Profile.Node.ID)
	return filed && p.Key == remote.Key && !p.expelled(s.store.View()) || s.vouchedFor(remote)
}

// checkServer refuses a server that could not be of this cluster, whatever it proves.
func (s *Server) checkServer(remote *link.Remote) error {
	node := remote.Profile.Node
	if own := s.cluster(); !own.IsZero() && !remote.Cluster.IsZero() && own != remote.Cluster {
		return model.Denied("the servers %q and %q are of different clusters, which cannot be merged: to move one, start it on an empty data directory, without -bootstrap",
			node.Node, s.cfg.NodeName)
	}
	live := []link.Remote{{Key: s.self.Identity.Key(), Profile: s.Profile()}}
	for _, p := range s.peers.all() {
		if _, linked := s.mesh.linkTo(p.id()); linked {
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
func (s *Server) meet(remote *link.Remote, proof model.Proof) peer {
	met := peer{Profile: remote.Profile, Key: remote.Key, Proof: proof}
	if proof != "" {
		met.ProvedAt = s.store.View().ExpelledAt(remote.Key)
	}
	return s.peers.meet(met, s.vouchedFor(remote) || !s.Raft.HasState())
}

// RaftListener yields the connections that other servers make for Raft.
func (s *Server) RaftListener() net.Listener { return s.raftConns }

var errReplaced = errors.New("that server has a new key, and takes no part in Raft until the leader has recorded it")

// DialRaft connects to the server with a node ID, at the address where it was last found.
func (s *Server) DialRaft(ctx context.Context, id string) (net.Conn, error) {
	p, known := s.peers.get(id)
	switch {
	case !known:
		return nil, fmt.Errorf("server %s has not joined this one", id)
	case p.Replaced:
		return nil, errReplaced
	}
	address := link.Address{Target: p.Profile.ClusterAddress()}
	if l, linked := s.mesh.linkTo(id); linked {
		address = l.address
	}
	conn, _, err := s.dialer.Dial(ctx, address, func(remote *link.Remote) (link.Request, error) {
		if remote.Key != p.Key {
			return link.Request{}, fmt.Errorf("the agent at %s is no longer server %s", address, id)
		}
		return s.request(link.ForRaft), nil
	})
	if err != nil {
		return nil, err
	}
	return whileAdmitted(p, conn), nil
}

// raftConn is closed when the server at its other end is removed.
type raftConn struct {
	net.Conn
	release func() bool
}

func whileAdmitted(p peer, conn net.Conn) net.Conn {
	return raftConn{conn, context.AfterFunc(p.standing, func() { _ = conn.Close() })}
}

func (c raftConn) Close() error {
	c.release()
	return c.Conn.Close()
}
