package envoy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"golang.org/x/net/http2"
)

const probeTimeout = 3 * time.Second

// ErrNoAnswer says that a probe learned nothing. The way may still work from
// where Envoy will run, as it does for a socket that Nomad forwards.
var ErrNoAnswer = errors.New("no answer")

// Probe greets the agent as Envoy will, so that what Envoy would try for ever
// is an error at once. It sends no token.
func Probe(ctx context.Context, t Transport, credentials Credentials) error {
	if t.unserved {
		return fmt.Errorf("%v gets %w: the agent does not listen on %s, so name its address with -grpc-addr", t, ErrNoAnswer, t.Host)
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	network, address := t.endpoint()
	raw, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return fmt.Errorf("%v gets %w: %w (check -grpc-addr)", t, ErrNoAnswer, err)
	}
	defer func() { _ = raw.Close() }()
	context.AfterFunc(ctx, func() { _ = raw.SetDeadline(time.Now()) })
	conn := raw
	if t.TLS {
		conn = tls.Client(raw, credentials.config())
	}

	answer, err := greet(conn)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	op, _ := errors.AsType[*net.OpError](err)
	switch {
	case notTLS:
		return fmt.Errorf("%v cannot work: that port does not speak TLS (TLS was chosen because %s). Name the agent's ports.grpc_tls, or start the address with http://", t, t.Reason)
	case errors.Is(err, errUntrusted):
		return fmt.Errorf("%v cannot work: %w", t, err)
	case op != nil && op.Op == "remote error":
		return fmt.Errorf("%v cannot work: %w (the agent needs a certificate of its own and, with verify_incoming, -client-cert and -client-key from a CA that it trusts)", t, err)
	case len(answer) <= frameTypeAt:
		return fmt.Errorf("%v gets %w: %w", t, ErrNoAnswer, err)
	case http2.FrameType(answer[frameTypeAt]) == http2.FrameSettings && answer[0] == 0:
		return nil
	case t.TLS:
		return fmt.Errorf("%v cannot work: that port does not serve gRPC. Name the agent's ports.grpc_tls", t)
	}
	return fmt.Errorf("%v cannot work: that port speaks TLS, or is not for gRPC (plain text was chosen because %s). Start the address with https://, or name the agent's ports.grpc", t, t.Reason)
}

// frameTypeAt is the place of the type in the header of an HTTP/2 frame.
const frameTypeAt = 3

// greet starts HTTP/2, and returns the first bytes of the answer.
func greet(conn net.Conn) ([]byte, error) {
	_, writeErr := io.WriteString(conn, http2.ClientPreface+"\x00\x00\x00\x04\x00\x00\x00\x00\x00") // and empty settings
	// A refusal may close the connection before the write, and is still there to read.
	answer := make([]byte, frameTypeAt+1)
	n, err := io.ReadFull(conn, answer)
	if err == nil {
		return answer, nil
	}
	if errors.Is(err, writeErr) {
		return answer[:n], err // a failed handshake fails both
	}
	return answer[:n], errors.Join(err, writeErr)
}
