package dns

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/miekg/dns"
)

// maxRecursions leaves room for our own names while a recursor is slow, or sends our queries back to us.
const maxRecursions = maxWaiting / 2

// recursors asks the resolvers that the operator named about outside names.
type recursors struct {
	running atomic.Int32
}

// lookUp returns the records of an outside host name.
func (r *recursors) lookUp(ctx context.Context, s *settings, host string, qtype uint16) ([]dns.RR, error) {
	request := new(dns.Msg).SetQuestion(host, qtype).SetEdns0(ownUDPSize, false)
	reply, err := r.forward(ctx, s, request, false)
	if err == nil && reply.Truncated {
		reply, err = r.forward(ctx, s, request, true)
	}
	if err != nil {
		return nil, err
	}
	return reply.Answer, nil
}

// forward returns the first reply that says whether the name exists.
func (r *recursors) forward(ctx context.Context, s *settings, request *dns.Msg, tcp bool) (*dns.Msg, error) {
	defer r.running.Add(-1)
	if r.running.Add(1) > maxRecursions {
		return nil, fmt.Errorf("%d queries are waiting for the recursors: check that they answer, and do not forward back to this agent", maxRecursions)
	}
	var failures []string
	for _, i := range pick(len(s.recursors), len(s.recursors), s.RecursorStrategy != "random") {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		reply, err := exchange(ctx, s, s.recursors[i], request, tcp)
		if err == nil {
			return reply, nil
		}
		failures = append(failures, fmt.Sprintf("%s: %v", s.recursors[i], err))
	}
	return nil, fmt.Errorf("no recursor answered (%s): check recursors and dns_config.recursor_timeout", strings.Join(failures, "; "))
}

func exchange(ctx context.Context, s *settings, address string, request *dns.Msg, tcp bool) (*dns.Msg, error) {
	client := dns.Client{Net: "udp", Timeout: s.RecursorTimeout, UDPSize: ownUDPSize}
	if tcp {
		client.Net = "tcp"
	}
	conn, err := client.DialContext(ctx, address)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	// The library heeds a context's deadline, but not its cancellation.
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	outgoing := *request
	outgoing.Id = dns.Id() // the client's own may be easy to guess
	reply, _, err := client.ExchangeWithConnContext(ctx, &outgoing, conn)
	switch {
	case err != nil:
		return nil, err
	case reply.Rcode != dns.RcodeSuccess && reply.Rcode != dns.RcodeNameError:
		return nil, errors.New("it answered " + dns.RcodeToString[reply.Rcode])
	case len(reply.Question) != 1 || !strings.EqualFold(reply.Question[0].Name, request.Question[0].Name):
		return nil, errors.New("it answered another question")
	}
	reply.Id, reply.Question = request.Id, request.Question
	return reply, nil
}
