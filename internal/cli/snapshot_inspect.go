package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/snapshot"
	"github.com/legate-mesh/legate/internal/state"
)

// snapshotHeader has the shape of Consul's.
type snapshotHeader struct {
	ID                string
	Size, Index, Term uint64
	Version           int
	Created           time.Time
}

func readSnapshot(path string) (snapshotHeader, *state.View, error) {
	file, err := os.Open(path)
	if err != nil {
		return snapshotHeader{}, nil, Failf(1, "Error opening snapshot file: %v", err)
	}
	defer func() { _ = file.Close() }()
	counted := &io.LimitedReader{R: file, N: math.MaxInt64} // a pipe has no size to ask for
	saved, err := snapshot.Read(counted)
	if err != nil {
		return snapshotHeader{}, nil, Failf(1, "Error verifying snapshot: %v", err)
	}
	return snapshotHeader{
		ID: saved.ID(), Size: uint64(math.MaxInt64 - counted.N), Index: saved.Index, Term: saved.Term,
		Version: snapshot.FormatVersion, Created: saved.Created,
	}, saved.View, nil
}

// consulRowTypes has the name under which Consul's decode shows a table's rows, where it has one.
var consulRowTypes = map[string]string{
	"kv": "KVS", "sessions": "Session", "queries": "PreparedQuery", "entries": "ConfigEntry", "autopilot": "Autopilot",
	"acl-tokens": "ACLToken", "acl-policies": "ACLPolicy", "acl-roles": "ACLRole",
}

type decodedRow[T snapshotHeader | json.RawMessage] struct {
	Type string
	Key  string `json:",omitempty"`
	Data T
}

func decodeSnapshot(_ context.Context, c *Console, args []string) error {
	header, view, err := readSnapshot(args[0])
	if err != nil {
		return err
	}
	out := bufio.NewWriter(c.Out)
	lines := json.NewEncoder(out)
	if err := lines.Encode(decodedRow[snapshotHeader]{Type: "SnapshotHeader", Data: header}); err != nil {
		return err
	}
	err = view.EachRow(func(row state.Row) error {
		return lines.Encode(decodedRow[json.RawMessage]{Type: cmp.Or(consulRowTypes[row.Table], row.Table), Key: row.Key, Data: row.JSON})
	})
	return cmp.Or(err, out.Flush())
}

// snapshotReport has the shape of Consul's JSON output.
type snapshotReport struct {
	Meta    snapshotHeader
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
		header, view, err := readSnapshot(args[0])
		if err != nil {
			return err
		}
		report := snapshotReport{Meta: header}
		for _, table := range view.Sizes() {
			report.Stats = append(report.Stats, snapshotStat{Name: table.Name, Count: table.Rows})
		}
		if *details || f.IsSet("kvdepth") || f.IsSet("kvfilter") {
			report.StatsKV = sumByPrefix(view.Keys(*filter), *depth)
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
