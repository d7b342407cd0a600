package dns

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/miekg/dns"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"

	"github.com/legate-mesh/legate/internal/retry"
)

// receiveBuffer lets a burst queue up instead of being dropped. The system may grant less.
const receiveBuffer = 4 << 20

func listenUDP(address netip.AddrPort) (*net.UDPConn, error) {
	conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(address))
	if err != nil {
		return nil, err
	}
	_ = conn.SetReadBuffer(receiveBuffer)
	if address.Addr().IsUnspecified() {
		// A reply must come from the address that the query went to. Whichever
		// family the socket lacks refuses its option.
		_ = ipv4.NewPacketConn(conn).SetControlMessage(ipv4.FlagDst|ipv4.FlagInterface, true)
		_ = ipv6.NewPacketConn(conn).SetControlMessage(ipv6.FlagDst|ipv6.FlagInterface, true)
	}
	return conn, nil
}

// sender is where a datagram came from, and on a wildcard socket also where it went.
type sender struct {
	address netip.AddrPort
	session *dns.SessionUDP
}

func receive(conn *net.UDPConn, wildcard bool, buffer []byte) (int, sender, error) {
	if !wildcard {
		n, address, err := conn.ReadFromUDPAddrPort(buffer)
		return n, sender{address: address}, err
	}
	n, session, err := dns.ReadFromSessionUDP(conn, buffer)
	if err != nil {
		return 0, sender{}, err
	}
	return n, sender{address: session.RemoteAddr().(*net.UDPAddr).AddrPort(), session: session}, nil
}

// send ignores errors: to the client, they are a lost datagram.
func (to sender) send(conn *net.UDPConn, packet []byte) {
	switch {
	case packet == nil:
	case to.session != nil:
		_, _ = dns.WriteToSessionUDP(conn, packet, to.session)
	default:
		_, _ = conn.WriteToUDPAddrPort(packet, to.address)
	}
}

func (s *Server) serveUDP(ctx context.Context, conn *net.UDPConn) {
	atOnce, cancel := context.WithCancel(ctx)
	cancel()
	wildcard := conn.LocalAddr().(*net.UDPAddr).IP.IsUnspecified()
	in, out := make([]byte, ownUDPSize), make([]byte, dns.MaxMsgSize)
	var backoff retry.Backoff
	for {
		n, from, err := receive(conn, wildcard, in)
		if err != nil {
			if errors.Is(err, net.ErrClosed) || !backoff.Wait(ctx) {
				return
			}
			continue
		}
		backoff.Reset()
		q := query{packet: in[:n], from: from.address.Addr().Unmap()}
		if reply, err := s.respond(atOnce, q, out); err == nil {
			from.send(conn, reply)
		} else {
			s.respondLater(ctx, conn, from, q)
		}
	}
}

func (s *Server) respondLater(ctx context.Context, conn *net.UDPConn, from sender, q query) {
	select {
	case s.waiting <- struct{}{}:
		q.packet = bytes.Clone(q.packet)
		s.running.Go(func() {
			defer func() { <-s.waiting }()
			from.send(conn, s.respondInTime(ctx, q))
		})
	default:
		s.report(fmt.Errorf("%d queries are already waiting for the servers or the recursors", maxWaiting))
		from.send(conn, bareReply(q.packet, dns.RcodeServerFailure))
	}
}
