package state

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"time"

	"github.com/fxamacker/cbor/v2"
)

// A View is written as a sequence of CBOR items: a viewHeader; for each table
// that has rows, a sectionHeader and its rows as [key, value]; and an empty
// sectionHeader. Secondary indexes are not stored but built again.

// FormatVersion is the version of that encoding, and of the commands.
const FormatVersion = 1

type viewHeader struct {
	Format  int
	Applied uint64
	Floor   uint64
	Reaped  uint64

	Redacted bool `cbor:",omitempty"`
}

type sectionHeader struct {
	Name string
	Rows int
}

type storedRow[R any] struct {
	_   struct{} `cbor:",toarray"`
	Key string
	Row R
}

// section writes and reads one table.
type section struct {
	name  string
	rows  func(*View) int
	write func(*View, *cbor.Encoder) error
	read  func(*txn, *cbor.Decoder) error // one row
	show  func(*View, func(Row) error) error
}

// newSection describes the table that field selects. Its name is part of the
// stored format. reindex, if not nil, enters a loaded row in the secondary
// indexes, and may refuse one that refers to nothing.
func newSection[R any](name string, field func(*View) *table[R], reindex func(tx *txn, key string, row R) error) section {
	isPointer := reflect.TypeFor[R]().Kind() == reflect.Pointer
	return section{
		name: name,
		rows: func(v *View) int { return field(v).len() },
		write: func(v *View, enc *cbor.Encoder) error {
			for key, row := range field(v).scan("") {
				if err := enc.Encode(storedRow[R]{Key: key, Row: row}); err != nil {
					return err
				}
			}
			return nil
		},
		show: func(v *View, visit func(Row) error) error {
			for key, row := range field(v).scan("") {
				data, err := json.Marshal(row)
				if err == nil {
					err = visit(Row{Table: name, Key: key, JSON: data})
				}
				if err != nil {
					return err
				}
			}
			return nil
		},
		read: func(tx *txn, dec *cbor.Decoder) error {
			var stored storedRow[R]
			if err := dec.Decode(&stored); err != nil {
				return err
			}
			if isPointer && reflect.ValueOf(stored.Row).IsNil() {
				return fmt.Errorf("row %q is empty", stored.Key)
			}
			// Load appends sorted rows to full nodes: quicker and smaller than Set.
			field(&tx.View).writable(tx).Load(stored.Key, stored.Row)
			if reindex == nil {
				return nil
			}
			return reindex(tx, stored.Key, stored.Row)
		},
	}
}

// TableSize is the number of rows in one table.
type TableSize struct {
	Name string
	Rows int
}

// Sizes returns the size of each stored table that has rows.
func (v *View) Sizes() []TableSize {
	var sizes []TableSize
	for _, s := range schema.sections {
		if rows := s.rows(v); rows > 0 {
			sizes = append(sizes, TableSize{s.name, rows})
		}
	}
	return sizes
}

// Row is one stored row, for a person to read.
type Row struct {
	Table, Key string
	JSON       json.RawMessage
}

// EachRow visits every stored row, table by table, until visit fails.
func (v *View) EachRow(visit func(Row) error) error {
	for _, s := range schema.sections {
		if err := s.show(v, visit); err != nil {
			return err
		}
	}
	return nil
}

// Write encodes the view for ReadView.
func (v *View) Write(w io.Writer) error {
	buffered := bufio.NewWriter(w)
	enc := encoding.NewEncoder(buffered)
	if err := enc.Encode(viewHeader{Format: FormatVersion, Applied: v.applied, Floor: v.floor, Reaped: v.reaped, Redacted: v.redacted}); err != nil {
		return err
	}
	for _, s := range schema.sections {
		rows := s.rows(v)
		if rows == 0 {
			continue
		}
		if err := enc.Encode(sectionHeader{Name: s.name, Rows: rows}); err != nil {
			return err
		}
		if err := s.write(v, enc); err != nil {
			return fmt.Errorf("writing table %s: %w", s.name, err)
		}
	}
	if err := enc.Encode(sectionHeader{}); err != nil {
		return err
	}
	return buffered.Flush()
}

// ReadView decodes what Write wrote. It may read past its end.
func ReadView(r io.Reader) (*View, error) {
	dec := decoding.NewDecoder(r)
	var header viewHeader
	if err := dec.Decode(&header); err != nil {
		return nil, damaged("header", err)
	}
	if header.Format != FormatVersion {
		return nil, fmt.Errorf("the state has format %d and this version of Legate reads format %d: use the version that wrote it, or a newer one", header.Format, FormatVersion)
	}
	tx := new(View).begin(header.Applied, time.Time{})
	tx.applied, tx.floor, tx.reaped, tx.redacted = header.Applied, header.Floor, header.Reaped, header.Redacted
	for {
		var next sectionHeader
		if err := dec.Decode(&next); err != nil {
			return nil, damaged("list of tables", err)
		}
		if next.Name == "" {
			return tx.commit(), nil
		}
		i := slices.IndexFunc(schema.sections, func(s section) bool { return s.name == next.Name })
		if i < 0 {
			return nil, fmt.Errorf("the state has a table %q that this version of Legate does not know: use a newer version", next.Name)
		}
		for range next.Rows {
			if err := schema.sections[i].read(tx, dec); err != nil {
				return nil, damaged("table "+next.Name, err)
			}
		}
	}
}

func damaged(part string, err error) error {
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return fmt.Errorf("reading the state's %s: %w", part, err)
}
