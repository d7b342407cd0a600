// Package dns serves the catalog over DNS, under Consul's names.
//
// It reads the sockets itself, and uses miekg/dns only for messages: a query
// whose answer the agent holds is then answered by the goroutine that read it.
// One that has to wait, for the servers or a recursor, gets a goroutine of its own.
package dns

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/time/rate"

	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/retry"
)

const (
	// maxWaiting bounds the queries that wait. Past it, the answer is SERVFAIL.
	maxWaiting = 2048
	// queryTimeout is past the time that any client waits for one try.
	queryTimeout = 10 * time.Second
)

var errDeadToken = errors.New("a token is unknown or has expired: check acl.tokens.dns, or else acl.tokens.default, and the tokens of prepared queries")

// Server answers DNS queries over UDP and TCP.
type Server struct {
	settings  atomic.Pointer[settings]
	pools     pools
	recursors recursors
	logger    *slog.Logger
	reports   rate.Sometimes

	udp     []*net.UDPConn
	tcp     []*net.TCPListener
	waiting chan struct{} // holds one element for each query that waits
	streams streams
	running sync.WaitGroup
}

// Listen binds the configured addresses. The caller must Run or Close the server.
func Listen(c *config.Config, logger *slog.Logger) (*Server, error) {
	s := &Server{
		logger:  logger,
		reports: rate.Sometimes{Interval: time.Minute},
		waiting: make(chan struct{}, maxWaiting),
	}
	s.Reload(c)
	for _, address := range c.Network.DNS {
		if err := s.bind(address); err != nil {
			s.Close()
			switch {
			case errors.Is(err, syscall.EADDRINUSE):
				err = fmt.Errorf("%w (stop the program that has the port, or set ports.dns)", err)
			case errors.Is(err, syscall.EACCES):
				err = fmt.Errorf("%w (grant CAP_NET_BIND_SERVICE, or set ports.dns to 1024 or more)", err)
			default:
				err = fmt.Errorf("%w (check client_addr and addresses.dns)", err)
			}
			return nil, fmt.Errorf("serving DNS: %w", err)
		}
	}
	return s, nil
}

func (s *Server) bind(address netip.AddrPort) error {
	tcp, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(address))
	if err != nil {
		return err
	}
	s.tcp = append(s.tcp, tcp)
	udp, err := listenUDP(address)
	if err != nil {
		return err
	}
	s.udp = append(s.udp, udp)
	return nil
}

// Reload applies new recursors and dns_config. The addresses stay.
func (s *Server) Reload(c *config.Config) { s.settings.Store(newSettings(c)) }

// Run answers from directory until ctx ends, and returns once every query has.
func (s *Server) Run(ctx context.Context, directory Directory) {
	s.pools.directory = directory
	for _, conn := range s.udp {
		s.running.Go(func() { s.serveUDP(ctx, conn) })
	}
	for _, listener := range s.tcp {
		s.running.Go(func() { s.serveTCP(ctx, listener) })
	}
	for retry.Sleep(ctx, model.CacheHoldTime) {
		s.pools.forget()
	}
	s.Close()
	s.running.Wait()
}

// Close frees the addresses.
func (s *Server) Close() {
	for _, conn := range s.udp {
		_ = conn.Close()
	}
	for _, listener := range s.tcp {
		_ = listener.Close()
	}
}

// respondInTime answers a query that may wait.
func (s *Server) respondInTime(ctx context.Context, q query) []byte {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	reply, _ := s.respond(ctx, q, nil) // it fails only as the server stops
	return reply
}

// report logs why queries get SERVFAIL, once a minute at most.
func (s *Server) report(err error) {
	if model.KindOf(err) == model.KindDenied {
		err = errDeadToken
	}
	s.reports.Do(func() { s.logger.Warn("DNS queries are failing", "error", err) })
}
