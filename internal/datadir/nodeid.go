package datadir

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/google/uuid"
)

// nodeIDFile is plain text with Consul's name, because operators' scripts read it.
const nodeIDFile = "node-id"

// NodeID returns the ID that this directory belongs to. A new directory takes
// configured, or a random ID if that is empty. Raft's votes and the node's key
// are tied to the ID, so a directory never changes it.
func (d *Dir) NodeID(configured string) (string, error) {
	id := uuid.New()
	if configured != "" {
		var err error
		if id, err = uuid.Parse(configured); err != nil {
			return "", fmt.Errorf("node_id %q is not a UUID", configured)
		}
	}
	if !d.Durable() {
		return id.String(), nil
	}
	path := d.Path(nodeIDFile)
	text, err := readLine(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err := writeLine(path, id.String()); err != nil {
			return "", fmt.Errorf("saving the node ID: %w", err)
		}
		return id.String(), nil
	}
	if err != nil {
		return "", fmt.Errorf("reading the node ID: %w", err)
	}
	stored, err := uuid.Parse(text)
	if err != nil {
		return "", fmt.Errorf("%q %w: it holds no UUID (write this node's ID into it, or set -data-dir to an empty directory)", path, ErrCorrupt)
	}
	if configured != "" && stored != id {
		return "", fmt.Errorf("data directory %q belongs to node ID %s, but node_id is %s (remove node_id, or set -data-dir to an empty directory)",
			d.root, stored, id)
	}
	return stored.String(), nil
}
