package consensus

import (
	"bytes"
	"encoding/binary"
	"maps"
	"sync"

	"github.com/legate-mesh/legate/internal/datadir"
)

const votesFile = "raft/votes"

// Raft's keys in its stable store.
const (
	currentTermKey  = "CurrentTerm"
	lastVoteTermKey = "LastVoteTerm"
)

// votes keeps Raft's term and vote in a checksummed file. It is a raft.StableStore.
type votes struct {
	disk *disk

	mu     sync.Mutex
	values map[string][]byte
}

func openVotes(d *disk) (*votes, error) {
	values, _, err := datadir.Load[map[string][]byte](d.dir, votesFile)
	return &votes{disk: d, values: values}, err
}

func (v *votes) Get(key []byte) ([]byte, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.values[string(key)], nil
}

func (v *votes) Set(key, value []byte) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if bytes.Equal(v.values[string(key)], value) {
		return nil
	}
	values := map[string][]byte{}
	maps.Copy(values, v.values)
	values[string(key)] = bytes.Clone(value)
	if err := saveVital(v.disk, votesFile, values); err != nil {
		return err
	}
	v.values = values
	return nil
}

func (v *votes) GetUint64(key []byte) (uint64, error) { return v.number(string(key)), nil }

func (v *votes) SetUint64(key []byte, value uint64) error {
	return v.Set(key, binary.LittleEndian.AppendUint64(nil, value))
}

// number returns zero for a key that was never set.
func (v *votes) number(key string) uint64 {
	v.mu.Lock()
	defer v.mu.Unlock()
	var value [8]byte
	copy(value[:], v.values[key])
	return binary.LittleEndian.Uint64(value[:])
}

// forgetUnusedTerm undoes a bootstrap that a crash cut short, which Raft would
// refuse to repeat. It is for a server with no log: if that has cast no vote
// either, it has promised nothing.
func (v *votes) forgetUnusedTerm() error {
	if v.number(currentTermKey) == 0 || v.number(lastVoteTermKey) > 0 {
		return nil
	}
	return v.SetUint64([]byte(currentTermKey), 0)
}
