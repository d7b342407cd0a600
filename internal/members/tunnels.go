package members

import (
	"net"

	"github.com/legate-mesh/legate/internal/link"
	"github.com/legate-mesh/legate/internal/model"
)

// Tunnels yields the streams that other agents open for tunnels. Each is a link.Stream.
func (n *Node) Tunnels() net.Listener { return n.tunnels }

// Link returns the client's link, or nil while it has none.
func (c *Client) Link() *link.Session {
	up, _ := c.current.Get()
	return up.session
}

// LinkTo returns this server's link with the agent that has a node ID, or nil.
func (s *Server) LinkTo(id string) *link.Session {
	if l, ok := s.circle.links.to(id); ok {
		return l.session
	}
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	if session := s.hub.sessions[id]; session != nil && session.Peer().Role == model.RoleClient {
		return session // a server takes no streams on the link that it dialled
	}
	return nil
}

// PeerLinks returns this server's links to the others.
func (s *Server) PeerLinks() []*link.Session {
	var sessions []*link.Session
	servers, _ := s.Servers()
	for _, server := range servers {
		if l, ok := s.circle.links.to(server.ID); ok {
			sessions = append(sessions, l.session)
		}
	}
	return sessions
}
