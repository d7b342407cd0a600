package cli

import (
	"context"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/datadir"
	"github.com/legate-mesh/legate/internal/snapshot"
)

func snapshotCommands() []Command {
	return []Command{{
		Name:     "snapshot",
		Synopsis: "Save, inspect and restore the cluster's state",
		Example:  "legate snapshot save backup.snap",
	}, {
		Name:     "snapshot save",
		Synopsis: "Save the cluster's whole state to a file",
		Args:     "FILE",
		Help: "The file is replaced only by a snapshot that has been verified. It holds every token and the CA's keys, " +
			"so it has mode 0600, and saving one needs acl:write. With -stale any server answers, also when there is no leader.",
		Example: "legate snapshot save backup.snap",
		Setup:   setupSnapshotSave,
	}, {
		Name:     "snapshot restore",
		Synopsis: "Replace the cluster's whole state with a snapshot",
		Args:     "FILE",
		Help: "The servers read the whole file first, so a damaged one changes nothing. " +
			"Nodes' keys and join tokens are kept as they are. It needs acl:write.",
		Example: "legate snapshot restore backup.snap",
		Setup:   func(f *Flags) Action { return f.Cluster().Run(restoreSnapshot) },
	}, {
		Name:     "snapshot inspect",
		Synopsis: "Verify a snapshot file and show what it holds",
		Args:     "FILE",
		Help:     "It needs no agent.",
		Example:  "legate snapshot inspect backup.snap\nlegate snapshot inspect -kvdetails -kvfilter=vault/ backup.snap",
		Setup:    setupSnapshotInspect,
	}, {
		Name:     "snapshot decode",
		Synopsis: "Print all that a snapshot file holds, as lines of JSON",
		Args:     "FILE",
		Help:     "It needs no agent. Each line has a Type and its Data. The output holds every token and the CA's keys.",
		Example:  `legate snapshot decode backup.snap | jq -r 'select(.Type == "KVS") | .Data.Key'`,
		Setup:    func(*Flags) Action { return decodeSnapshot },
	}}
}

func setupSnapshotSave(f *Flags) Action {
	agent := f.Cluster()
	facts := f.String("append-filename", "", "Add `facts` about the agent to the file's name, before its extension: any of version, dc, node and status, separated by commas.")
	return agent.Run(func(ctx context.Context, c *Console, client *api.Client, args []string) error {
		path, err := withAgentFacts(client, args[0], *facts)
		if err != nil {
			return err
		}
		// Replacing a device or a pipe, such as /dev/stdout, would remove it.
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
			return Failf(1, "Error saving snapshot: %q is not a regular file", path)
		}
		archive, _, err := client.Snapshot().Save(agent.Query().WithContext(ctx))
		if err != nil {
			return Failf(1, "Error saving snapshot: %v", err)
		}
		defer func() { _ = archive.Close() }()
		var meta snapshot.Meta
		err = datadir.ReplaceFile(path, func(w io.Writer) (err error) {
			meta, err = snapshot.Copy(w, archive)
			return err
		})
		if err != nil {
			return Failf(1, "Error writing snapshot file %q: %v", path, err)
		}
		c.Printf("Saved and verified snapshot to index %d\n", meta.Index)
		return nil
	})
}

// withAgentFacts turns backup.snap into backup-1.22.0-dc1.snap, for the facts "version,dc".
func withAgentFacts(client *api.Client, path, facts string) (string, error) {
	if facts == "" {
		return path, nil
	}
	var self struct {
		Config struct{ Version, Datacenter, NodeName string }
		Stats  struct{ Consul struct{ Leader string } }
	}
	if _, err := client.Raw().Query("/v1/agent/self", &self, nil); err != nil {
		return "", Failf(1, "Error querying the agent for -append-filename: %v", err)
	}
	known := map[string]string{"version": self.Config.Version, "dc": self.Config.Datacenter, "node": self.Config.NodeName, "status": "follower"}
	if self.Stats.Consul.Leader == "true" {
		known["status"] = "leader"
	}
	extension := filepath.Ext(path)
	parts := []string{strings.TrimSuffix(path, extension)}
	for name := range strings.SplitSeq(facts, ",") {
		fact, ok := known[strings.TrimSpace(name)]
		if !ok {
			return "", Usagef("-append-filename takes version, dc, node and status, not %q", name)
		}
		parts = append(parts, url.PathEscape(fact)) // a node's name may hold a slash
	}
	return strings.Join(parts, "-") + extension, nil
}

func restoreSnapshot(ctx context.Context, c *Console, client *api.Client, args []string) error {
	file, err := os.Open(args[0])
	if err != nil {
		return Failf(1, "Error opening snapshot file: %v", err)
	}
	defer func() { _ = file.Close() }()
	if err := client.Snapshot().Restore(new(api.WriteOptions).WithContext(ctx), file); err != nil {
		return Failf(1, "Error restoring snapshot: %v", err)
	}
	c.Println("Restored snapshot")
	return nil
}
