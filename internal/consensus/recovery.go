package consensus

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/hashicorp/raft"

	"github.com/legate-mesh/legate/internal/datadir"
	"github.com/legate-mesh/legate/internal/document"
)

// peersFile is written by an operator, to bring back a cluster that has lost
// its majority for good.
const peersFile = "raft/peers.json"

// listedPeer is one server in the peers file.
type listedPeer struct {
	ID       string `key:"id"`
	Address  string `key:"address"` // for the reader; servers find each other by ID
	NonVoter bool   `key:"non_voter"`
}

// recoverFromPeersFile replaces Raft's configuration with the servers in the
// peers file, if there is one, and then removes the file.
func (s *storage) recoverFromPeersFile(self raft.ServerID, m *machine, t raft.Transport) error {
	path := s.disk.dir.Path(peersFile)
	if _, err := os.Stat(path); path == "" || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	tree, err := document.ReadFileWith(path, document.ParseJSON)
	var servers raft.Configuration
	if err == nil {
		servers, err = decodePeers(tree, self)
		err = document.InFile(path, err)
	}
	if err != nil {
		return fmt.Errorf(`%w (mend the file, as in [{"id": "NODE ID", "address": "10.0.0.1:8300"}], or remove it; nothing was changed)`, err)
	}
	if hasState, err := s.hasState(); err != nil || !hasState {
		return errors.Join(err, fmt.Errorf("%s: this server has no Raft data to recover (remove the file, and let it join the recovered cluster)", path))
	}
	if err := s.reconfigure(servers, m, t); err != nil {
		return fmt.Errorf("recovering from %s: %w", path, err)
	}
	if err := os.Remove(path); err != nil {
		return fmt.Errorf("%w (the recovery is done: remove the file, so that it is not used again)", err)
	}
	s.disk.log.Warn("recovered the cluster from peers.json, and removed the file", "servers", len(servers.Servers))
	return datadir.SyncDir(filepath.Dir(path))
}

func decodePeers(tree *document.Node, self raft.ServerID) (raft.Configuration, error) {
	var listed []listedPeer
	var c raft.Configuration
	if err := document.Decode(tree, &listed); err != nil {
		return c, err
	}
	has := func(id raft.ServerID) bool {
		return slices.ContainsFunc(c.Servers, func(s raft.Server) bool { return s.ID == id })
	}
	for i, peer := range listed {
		id := raft.ServerID(strings.ToLower(strings.TrimSpace(peer.ID)))
		if uuid.Validate(string(id)) != nil {
			return c, fmt.Errorf("the id of server %d is not a node ID; each server has its own in the file node-id", i+1)
		}
		if has(id) {
			return c, fmt.Errorf("server %s is listed twice", id)
		}
		server := raft.Server{Suffrage: raft.Voter, ID: id, Address: raft.ServerAddress(id)}
		if peer.NonVoter {
			server.Suffrage = raft.Nonvoter
		}
		c.Servers = append(c.Servers, server)
	}
	if !has(self) {
		return c, fmt.Errorf("this server, %s, is not listed", self)
	}
	if !slices.ContainsFunc(c.Servers, func(s raft.Server) bool { return s.Suffrage == raft.Voter }) {
		return c, errors.New("no server is a voter")
	}
	return c, nil
}

// reconfigure takes the whole log as committed, since nobody is left to say
// which part was, and replaces it with a snapshot that names the given servers.
func (s *storage) reconfigure(servers raft.Configuration, m *machine, t raft.Transport) error {
	first, last, err := s.log.bounds()
	if err != nil {
		return err
	}
	if err := s.loadThrough(last, m); err != nil {
		return err
	}
	end, err := newestSnapshot(s.snapshots)
	if err != nil {
		return err
	}
	if last > end.Index {
		var entry raft.Log
		if err := s.log.GetLog(last, &entry); err != nil {
			return err
		}
		end.Index, end.Term = entry.Index, entry.Term
	}
	sink, err := s.snapshots.Create(raft.SnapshotVersionMax, end.Index, end.Term, servers, 1, t)
	if err != nil {
		return err
	}
	if err := (checkpoint{m.store.View()}).Persist(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	if err := sink.Close(); err != nil || last == 0 {
		return err
	}
	return s.log.LogStore.DeleteRange(first, last)
}
