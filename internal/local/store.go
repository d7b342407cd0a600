package local

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"

	"github.com/legate-mesh/legate/internal/check"
	"github.com/legate-mesh/legate/internal/datadir"
)

// The file local/registry.db is a bbolt database with these buckets. A key is
// datadir.FileName of an ID, and a value is a CRC-32C and then JSON.
const (
	servicesBucket = "services" // serviceEntry
	checksBucket   = "checks"   // checkEntry
	resultsBucket  = "results"  // savedResult
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// savedResult is a check's last result.
type savedResult struct {
	ID string
	check.Result
	// Expires is when a TTL check turns critical. It is zero once it has.
	Expires time.Time `json:",omitzero"`
}

// store keeps the registry and the checks' results across restarts.
type store struct {
	db *bbolt.DB // nil keeps nothing
}

func openStore(dir *datadir.Dir) (*store, error) {
	s := new(store)
	if !dir.Durable() {
		return s, nil
	}
	location, err := dir.Subdir("local")
	if err != nil {
		return nil, err
	}
	path := filepath.Join(location, "registry.db")
	err = guard(path, func() (err error) {
		// The directory's lock is ours, so there is no other process to wait for.
		s.db, err = bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Second})
		return err
	})
	if err != nil {
		return nil, err
	}
	// bbolt syncs a new file's content, but not its name.
	if err := datadir.SyncDir(location); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

// guard runs a read of the file at path, and explains its failure. bbolt
// panics, or reads outside its mapping, when a page is damaged.
func guard(path string, read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("it %w: %v", datadir.ErrCorrupt, cause)
		}
		if err != nil {
			err = fmt.Errorf("reading this node's services from %q: %w (restore the file from a backup, or remove it and register them again)", path, err)
		}
	}()
	return read()
}

func (s *store) load() (*registry, map[string]savedResult, error) {
	d, results := new(draft), make(map[string]savedResult)
	if s.db == nil {
		return &d.registry, results, nil
	}
	err := guard(s.db.Path(), func() error {
		return s.db.View(func(tx *bbolt.Tx) error {
			return cmp.Or(
				each(tx, servicesBucket, func(entry *serviceEntry) {
					entry.Written.Normalize()
					entry.shown, entry.replaced = entry.Written, make(chan struct{})
					d.putService(entry)
				}),
				each(tx, checksBucket, d.putCheck),
				each(tx, resultsBucket, func(result *savedResult) { results[result.ID] = *result }),
			)
		})
	})
	return &d.registry, results, err
}

func each[T any](tx *bbolt.Tx, name string, visit func(*T)) error {
	bucket := tx.Bucket([]byte(name))
	if bucket == nil {
		return nil
	}
	return bucket.ForEach(func(_, value []byte) error {
		if len(value) < crc32.Size || binary.BigEndian.Uint32(value) != crc32.Checksum(value[crc32.Size:], castagnoli) {
			return fmt.Errorf("one of the %s %w: its checksum does not match", name, datadir.ErrCorrupt)
		}
		row := new(T)
		if err := json.Unmarshal(value[crc32.Size:], row); err != nil {
			return err
		}
		visit(row)
		return nil
	})
}

// write saves, in one durable transaction, results and what d changed in base.
func (s *store) write(base *registry, d *draft, results []savedResult) error {
	if s.db == nil || len(d.touchedServices)+len(d.touchedChecks)+len(results) == 0 {
		return nil
	}
	err := s.db.Update(func(tx *bbolt.Tx) error {
		var errs []error
		for i := range results {
			errs = append(errs, put(tx, resultsBucket, results[i].ID, &results[i]))
		}
		for _, id := range d.touchedServices {
			errs = append(errs, put(tx, servicesBucket, id, d.service(id)))
		}
		for _, id := range d.touchedChecks {
			entry, old := d.check(id), base.check(id)
			errs = append(errs, put(tx, checksBucket, id, entry))
			if old != nil && (entry == nil || !entry.continues(old)) {
				errs = append(errs, put[savedResult](tx, resultsBucket, id, nil))
			}
		}
		return errors.Join(errs...)
	})
	if err != nil {
		return fmt.Errorf("saving this node's services: %w (check the free space of the data directory)", err)
	}
	return nil
}

// put stores row, or deletes what is there if row is nil.
func put[T any](tx *bbolt.Tx, name, id string, row *T) error {
	bucket, err := tx.CreateBucketIfNotExists([]byte(name))
	if err != nil {
		return err
	}
	key := []byte(datadir.FileName(id))
	if row == nil {
		return bucket.Delete(key)
	}
	body, err := json.Marshal(row)
	if err != nil {
		return err
	}
	return bucket.Put(key, append(binary.BigEndian.AppendUint32(nil, crc32.Checksum(body, castagnoli)), body...))
}

func (s *store) close() error {
	if s.db == nil {
		return nil
	}
	return s.db.Close()
}
