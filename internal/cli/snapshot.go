package cli

import (
	"cmp"
	"context"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/datadir"
	"github.com/legate-mesh/legate/internal/model"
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
	}}
}

func setupSnapshotSave(f *Flags) Action {
	agent := f.Cluster()
	return agent.Run(func(ctx context.Context, c *Console, client *api.Client, args []string) error {
		// Replacing a device or a pipe, such as /dev/stdout, would remove it.
		if info, err := os.Stat(args[0]); err == nil && !info.Mode().IsRegular() {
			return Failf(1, "Error saving snapshot: %q is not a regular file", args[0])
		}
		archive, _, err := client.Snapshot().Save(agent.Query().WithContext(ctx))
		if err != nil {
			return Failf(1, "Error saving snapshot: %v", err)
		}
		defer func() { _ = archive.Close() }()
		var meta snapshot.Meta
		err = datadir.ReplaceFile(args[0], func(w io.Writer) (err error) {
			meta, err = snapshot.Copy(w, archive)
			return err
		})
		if err != nil {
			return Failf(1, "Error writing snapshot file %q: %v", args[0], err)
		}
		c.Printf("Saved and verified snapshot to index %d\n", meta.Index)
		return nil
	})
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

// snapshotReport has the shape of Consul's JSON output.
type snapshotReport struct {
	Meta struct {
		ID                string
		Size, Index, Term uint64
		Version           int
		Created           time.Time
	}
	Stats   []snapshotStat
	StatsKV []snapshotStat `json:",omitempty"`
}

type snapshotStat struct {
	Name  string
	Count int
	Sum   int `json:",omitempty"` // of the keys' and values' bytes
}

func setupSnapshotInspect(f *Flags) Action {
	format := f.Format()
	details := f.Bool("kvdetails", false, "Also show how many keys and bytes are under each KV prefix.")
	depth := f.Uint("kvdepth", 2, "With -kvdetails, the `number` of path segments in a prefix.")
	filter := f.String("kvfilter", "", "With -kvdetails, count only the keys that start with this `prefix`.")
	return func(_ context.Context, c *Console, args []string) error {
		file, err := os.Open(args[0])
		if err != nil {
			return Failf(1, "Error opening snapshot file: %v", err)
		}
		defer func() { _ = file.Close() }()
		counted := &io.LimitedReader{R: file, N: math.MaxInt64} // a pipe has no size to ask for
		saved, err := snapshot.Read(counted)
		if err != nil {
			return Failf(1, "Error verifying snapshot: %v", err)
		}
		var report snapshotReport
		meta := &report.Meta
		meta.ID, meta.Index, meta.Term, meta.Created = saved.ID(), saved.Index, saved.Term, saved.Created
		meta.Size, meta.Version = uint64(math.MaxInt64-counted.N), snapshot.FormatVersion
		for _, table := range saved.View.Sizes() {
			report.Stats = append(report.Stats, snapshotStat{Name: table.Name, Count: table.Rows})
		}
		if *details || f.IsSet("kvdepth") || f.IsSet("kvfilter") {
			report.StatsKV = sumByPrefix(saved.View.Keys(*filter), *depth)
		}
		if format.IsJSON() {
			return c.JSON(report)
		}
		return report.print(c)
	}
}

// sumByPrefix groups entries by the first segments of their keys, largest first.
func sumByPrefix(entries []*model.KVEntry, depth uint) []snapshotStat {
	stats := map[string]snapshotStat{}
	for _, entry := range entries {
		segments := strings.Split(entry.Key, "/")
		prefix := strings.Join(segments[:min(max(depth, 1), uint(len(segments)))], "/")
		stats[prefix] = snapshotStat{prefix, stats[prefix].Count + 1, stats[prefix].Sum + len(entry.Key) + len(entry.Value)}
	}
	return slices.SortedFunc(maps.Values(stats), func(a, b snapshotStat) int {
		return cmp.Or(cmp.Compare(b.Sum, a.Sum), strings.Compare(a.Name, b.Name))
	})
}

func (r snapshotReport) print(c *Console) error {
	m := r.Meta
	c.Printf("ID           %s\nSize         %d\nIndex        %d\nTerm         %d\nVersion      %d\nCreated      %s\n\n",
		m.ID, m.Size, m.Index, m.Term, m.Version, m.Created.Format(time.RFC3339))
	var tables, prefixes [][]string
	for _, stat := range r.Stats {
		tables = append(tables, []string{stat.Name, strconv.Itoa(stat.Count)})
	}
	if err := c.Table([]string{"Type", "Count"}, tables); err != nil || len(r.StatsKV) == 0 {
		return err
	}
	for _, stat := range r.StatsKV {
		prefixes = append(prefixes, []string{stat.Name, strconv.Itoa(stat.Count), strconv.Itoa(stat.Sum)})
	}
	c.Println("")
	return c.Table([]string{"Key Name", "Count", "Size"}, prefixes)
}
