package consensus

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/legate-mesh/legate/internal/retry"
)

const (
	rpcTimeout     = 10 * time.Second
	maxAppendBytes = 4 << 20 // a follower hears no heartbeat while it stores them
)

// transport is Raft's network transport, with the leader's record of its
// followers and the pacing of elections laid over it. Embedding keeps
// raft.WithPreVote and raft.WithClose.
type transport struct {
	*raft.NetworkTransport
	streams  *streams
	campaign campaign

	followers atomic.Pointer[followers] // nil unless leading
}

func newTransport(self string, network Network, timeout time.Duration, log *slog.Logger) *transport {
	t := &transport{streams: newStreams(self, network), campaign: campaign{timeout: timeout}}
	t.NetworkTransport = raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream:  t.streams,
		Logger:  newLibraryLog(log),
		MaxPool: 4,
		Timeout: rpcTimeout,
		// No pipelining, so that every reply passes through AppendEntries.
		// Entries that arrive during a round trip share the next one.
		MaxRPCsInFlight:         1,
		MsgpackUseNewTimeFormat: true,
	})
	return t
}

// SetHeartbeatHandler ignores Raft's fast path, so that heartbeats go through
// its main loop. This guards against hashicorp/raft issue 695: on the fast path
// a heartbeat races that loop, and servers can commit different values.
func (t *transport) SetHeartbeatHandler(func(raft.RPC)) {}

func (t *transport) AppendEntries(id raft.ServerID, _ raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	trimAppend(req)
	f := t.followers.Load()
	if f == nil || f.term != req.Term {
		return t.NetworkTransport.AppendEntries(id, raft.ServerAddress(id), req, resp)
	}
	// After failed appends Raft sleeps for up to 10 s, and a server that is back
	// would be of no use for that long. So appends are retried here instead.
	backoff := retry.Backoff{Min: 10 * time.Millisecond, Max: 250 * time.Millisecond}
	for {
		err := f.send(id, req, resp)
		if err == nil || isHeartbeat(req) || !f.includes(id) || !backoff.Wait(f.ctx) {
			return err
		}
	}
}

func isHeartbeat(req *raft.AppendEntriesRequest) bool {
	return req.PrevLogEntry == 0 && len(req.Entries) == 0
}

// trimAppend bounds a request by bytes. Raft reads back what was sent from
// the request, and sends the rest next.
func trimAppend(req *raft.AppendEntriesRequest) {
	size := 0
	for i, entry := range req.Entries {
		if size += len(entry.Data); size > maxAppendBytes && i > 0 {
			req.Entries = req.Entries[:i]
			break
		}
	}
	// A follower commits up to the end of its own log, so it is told nothing
	// past the entries that this request proves equal to the leader's.
	req.LeaderCommitIndex = min(req.LeaderCommitIndex, req.PrevLogEntry+uint64(len(req.Entries)))
}

func (t *transport) RequestPreVote(id raft.ServerID, address raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	return t.campaign.canvass(t.streams.ctx, req, resp, func() error {
		return t.NetworkTransport.RequestPreVote(id, address, req, resp)
	})
}
