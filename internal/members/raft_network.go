package members

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/legate-mesh/legate/internal/link"
)

// RaftListener yields the connections that other servers make for Raft.
func (s *Server) RaftListener() net.Listener { return s.raftConns }

var errReplaced = errors.New("that server has a new key, and takes no part in Raft until the leader has recorded it")

// DialRaft connects to the server with a node ID, at the address where it was last found.
func (s *Server) DialRaft(ctx context.Context, id string) (net.Conn, error) {
	p, known := s.circle.peers.get(id)
	switch {
	case !known:
		return nil, fmt.Errorf("server %s has not joined this one", id)
	case p.Replaced:
		return nil, errReplaced
	}
	address := link.Address{Target: p.Profile.ClusterAddress()}
	if l, linked := s.circle.links.to(id); linked {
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
