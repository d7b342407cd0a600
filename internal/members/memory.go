package members

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"sync"

	"github.com/legate-mesh/legate/internal/datadir"
	"github.com/legate-mesh/legate/internal/link"
	"github.com/legate-mesh/legate/internal/model"
)

// The files in the data directory.
const (
	keyFile    = "cluster/node-key"
	memoryFile = "cluster/membership"
	peersFile  = "cluster/servers"
)

// loadIdentity returns the node's key. A new one is on disk before it is ever
// shown, so that a join whose answer is lost can be repeated.
func loadIdentity(dir *datadir.Dir) (*link.Identity, error) {
	type stored struct{ Seed []byte }
	key, found, err := datadir.Load[stored](dir, keyFile)
	if err == nil && !found {
		key.Seed = link.NewSeed()
		err = datadir.Save(dir, keyFile, key)
	}
	if err != nil {
		return nil, fmt.Errorf("the node's key: %w", err)
	}
	return link.NewIdentity(key.Seed)
}

// HasJoined reports whether the data directory at path is that of a node which
// has been in a cluster. It does not open the directory.
func HasJoined(path string) bool {
	_, err := os.Stat(filepath.Join(path, filepath.FromSlash(memoryFile)))
	return path != "" && err == nil
}

// membership is what a node remembers of its cluster.
type membership struct {
	Cluster  link.Fingerprint // pinned; zero before the node has joined
	Proof    model.Proof      `json:",omitempty"`
	Servers  []string         `json:",omitempty"` // cluster addresses, unless it came through an ingress
	Chain    [][]byte         `json:",omitempty"` // a server's certificate
	Settings link.Settings    `json:",omitzero"`  // as the last server gave them

	// The rest is for a node that came by a join token.
	ByToken    bool   `json:",omitempty"`
	Entrance   string `json:",omitempty"` // the token's address
	EntranceCA []byte `json:",omitempty"`
}

// memory keeps a membership on disk.
type memory struct {
	dir *datadir.Dir

	mu      sync.Mutex
	current membership
	unsaved bool
}

func loadMemory(dir *datadir.Dir) (*memory, error) {
	current, _, err := datadir.Load[membership](dir, memoryFile)
	return &memory{dir: dir, current: current}, err
}

func (m *memory) get() membership {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.current
}

// update applies change, which must replace slices and not write into them. If
// saving fails, the change holds while the agent runs, and the next update tries again.
func (m *memory) update(change func(*membership)) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	before := m.current
	if change(&m.current); !m.unsaved && reflect.DeepEqual(before, m.current) {
		return nil
	}
	err := datadir.Save(m.dir, memoryFile, m.current)
	m.unsaved = err != nil
	return err
}
