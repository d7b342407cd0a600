// Package replica is a client agent's view of the cluster. The client holds the
// topics that somebody reads, and its server pushes each one whole whenever it
// changes. A slow client gets the newest state, never a queue.
package replica

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"sync"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
)

// Path is the route that a client upgrades to the replica's stream. All of its
// subscriptions share that one stream, for as long as its link lasts.
const Path = "/v1/internal/replica"

// request is a client's message. A stream starts with the subscriptions that the
// client already has, and then the agent's token, for which the server waits.
type request struct {
	AgentToken *string `cbor:",omitempty"` // a new agent token; nothing else is set

	ID    uint64       `cbor:",omitempty"`
	Drop  bool         `cbor:",omitempty"` // end the subscription ID
	Key   subscription `cbor:",omitzero"`
	Known uint64       `cbor:",omitempty"` // the topic's index in what the client holds
}

// subscription names what is pushed.
type subscription struct {
	Topic state.Topic
	// ForToken asks for the part of the topic that Token may see. Without it the
	// topic comes whole, and only to a node that may hold it so.
	ForToken bool   `cbor:",omitempty"`
	Token    string `cbor:",omitempty"`
}

// check refuses what no node is ever sent.
func (s subscription) check() error {
	switch {
	case !state.Replicable(s.Topic):
		return model.Refused("this server does not replicate %.64q: upgrade the servers first", s.Topic.Kind)
	case isToken(s.Topic) && s.Topic != tokenTopic(s.Token):
		return model.Denied("Permission denied: a node gets a token's rules only by that token's secret")
	}
	return nil
}

// isRedacted reports whether what is pushed depends on the rights of Token.
func (s subscription) isRedacted() bool { return s.ForToken && !isToken(s.Topic) }

// needsStanding reports whether node is sent it only while it may hold topics whole.
func (s subscription) needsStanding(node string) bool {
	return !s.ForToken && !isToken(s.Topic) && !isOpen(s.Topic, node)
}

// update is a server's message. With an ID and no error, an encoded state.View follows it.
type update struct {
	Whole *bool `cbor:",omitempty"` // whether the node may hold topics whole; nothing else is set

	ID        uint64          `cbor:",omitempty"`
	Error     string          `cbor:",omitempty"`
	ErrorKind model.ErrorKind `cbor:",omitempty"` // a final one ends the subscription
}

// isOpen reports whether a node may hold topic whatever its rights.
func isOpen(topic state.Topic, node string) bool {
	return topic == state.RootsTopic || topic == state.DriftTopic(node)
}

func tokenTopic(secret string) state.Topic {
	return state.TokenTopic(state.SecretDigest(cmp.Or(secret, model.AnonymousSecret)))
}

func isToken(topic state.Topic) bool { return topic.Kind == state.TokenTopic("").Kind }

const (
	maxMessageBytes = 64 << 10
	maxViewBytes    = 256 << 20
	maxNameBytes    = 8 << 10 // of a topic and a token together
)

// stream carries frames, each with its length in front.
type stream struct {
	reader *bufio.Reader

	mu     sync.Mutex
	writer *bufio.Writer
}

func newStream(r io.Reader, w io.Writer) *stream {
	return &stream{reader: bufio.NewReader(r), writer: bufio.NewWriter(w)}
}

// send writes a message and the frames that belong to it.
func send[T request | update](s *stream, message T, attached ...[]byte) error {
	encoded, err := state.Marshal(message)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, frame := range append([][]byte{encoded}, attached...) {
		_, _ = s.writer.Write(binary.AppendUvarint(nil, uint64(len(frame)))) // Flush reports any failure
		_, _ = s.writer.Write(frame)
	}
	return s.writer.Flush()
}

func receive[T request | update](s *stream) (message T, err error) {
	frame, err := s.frame(maxMessageBytes)
	if err != nil {
		return message, err
	}
	return state.Unmarshal[T](frame)
}

func (s *stream) frame(limit uint64) ([]byte, error) {
	length, err := binary.ReadUvarint(s.reader)
	if err != nil {
		return nil, err
	}
	if length > limit {
		return nil, fmt.Errorf("a frame of %d bytes is over the limit of %d", length, limit)
	}
	frame := make([]byte, length)
	_, err = io.ReadFull(s.reader, frame)
	return frame, err
}
