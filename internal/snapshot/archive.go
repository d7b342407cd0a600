// Package snapshot is the file that holds a whole state: what `legate snapshot
// save` writes, and what Raft keeps in place of its old log.
//
// An archive is the line "legate-snapshot 1", then checksummed blocks. The
// blocks hold a line of JSON, the [Meta], and then the state under Zstandard.
package snapshot

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
)

// FormatVersion is the version of the archive's layout.
const FormatVersion = 1

const (
	magic     = "legate-snapshot "
	gzipMagic = "\x1f\x8b" // how Consul's snapshots start
	window    = 1 << 20    // of the compression, and so the most that a reader allocates for it
)

// Meta says when a snapshot was taken.
type Meta struct {
	Index   uint64 // of the last change in it
	Term    uint64
	Created time.Time
}

// ID names the snapshot in the way that Consul names its own.
func (m Meta) ID() string { return fmt.Sprintf("%d-%d-%d", m.Term, m.Index, m.Created.UnixMilli()) }

// Snapshot is a state at one moment.
type Snapshot struct {
	Meta
	View *state.View
}

// Of returns the snapshot of view, which was reached in the given Raft term.
func Of(view *state.View, term uint64) Snapshot {
	return Snapshot{Meta{Index: view.Applied(), Term: term, Created: time.Now().UTC()}, view}
}

// Write streams the archive to w.
func (s Snapshot) Write(w io.Writer) error { return write(w, s.Meta, s.View.Write) }

func write(w io.Writer, meta Meta, writeState func(io.Writer) error) error {
	if _, err := fmt.Fprintf(w, "%s%d\n", magic, FormatVersion); err != nil {
		return err
	}
	blocks := newBlockWriter(w)
	if err := json.NewEncoder(blocks).Encode(meta); err != nil {
		return err
	}
	packer, err := zstd.NewWriter(blocks, zstd.WithEncoderLevel(zstd.SpeedFastest),
		zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(window))
	if err != nil {
		return err
	}
	if err := errors.Join(writeState(packer), packer.Close()); err != nil {
		return err
	}
	return blocks.Close()
}

// Read decodes a whole archive. Every error is of model.KindInvalid.
func Read(r io.Reader) (Snapshot, error) {
	var view *state.View
	meta, err := read(r, unpacked(func(encoded io.Reader) (err error) {
		view, err = state.ReadView(encoded)
		return err
	}))
	if err != nil {
		return Snapshot{}, err
	}
	return Snapshot{meta, view}, nil
}

// ErrTooLarge is Receive's error for an archive past its limit.
var ErrTooLarge = errors.New("the snapshot is too large")

// Receive returns the archive that r yields, once it is known to decode. Both
// it and its unpacked state must be under limit bytes. The state is
// measured before any of it is kept, since a small file can unpack to any size.
func Receive(r io.Reader, limit int64) ([]byte, error) {
	var archive bytes.Buffer
	var size int64
	_, err := read(io.TeeReader(io.LimitReader(r, limit), &archive), unpacked(func(encoded io.Reader) (err error) {
		size, err = io.Copy(io.Discard, io.LimitReader(encoded, limit))
		if size == limit {
			return ErrTooLarge
		}
		return err
	}))
	if err != nil && max(size, int64(archive.Len())) == limit {
		return nil, ErrTooLarge
	}
	if err == nil {
		_, err = Read(bytes.NewReader(archive.Bytes()))
	}
	return archive.Bytes(), err
}

func unpacked(readState func(encoded io.Reader) error) func(packed io.Reader) error {
	return func(packed io.Reader) error {
		unpacker, err := zstd.NewReader(packed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(window))
		if err != nil {
			return err
		}
		defer unpacker.Close()
		return readState(unpacker)
	}
}

// Copy streams an archive from r to w, and fails unless it is whole. It does
// not decode the state, so it takes little memory and suits any version's.
func Copy(w io.Writer, r io.Reader) (Meta, error) {
	buffered := bufio.NewWriter(w)
	meta, err := read(io.TeeReader(r, buffered), func(io.Reader) error { return nil })
	if writeErr := buffered.Flush(); writeErr != nil { // it recalls an earlier failure too
		return Meta{}, writeErr
	}
	return meta, err
}

func read(r io.Reader, readState func(packed io.Reader) error) (Meta, error) {
	file := bufio.NewReader(r)
	if err := readMagic(file); err != nil {
		return Meta{}, err
	}
	blocks := newBlockReader(file)
	content := bufio.NewReader(blocks)
	var meta Meta
	line, err := content.ReadSlice('\n')
	if err == nil {
		err = json.Unmarshal(line, &meta)
	}
	if err == nil {
		err = readState(content)
	}
	if err == nil {
		_, err = io.Copy(io.Discard, content)
	}
	switch {
	case blocks.err != nil && !errors.Is(blocks.err, io.EOF):
		return Meta{}, model.Invalid("the snapshot is damaged: %w (use another copy, or save it again)", blocks.err)
	case err != nil:
		return Meta{}, model.Invalid("the snapshot cannot be read: %w", err)
	}
	return meta, nil
}

func readMagic(file *bufio.Reader) error {
	line, err := file.ReadSlice('\n')
	number, isOurs := bytes.CutPrefix(line, []byte(magic))
	version, versionErr := strconv.Atoi(string(bytes.TrimSuffix(number, []byte("\n"))))
	switch {
	case bytes.HasPrefix(line, []byte(gzipMagic)):
		return model.Invalid("this is a gzip file, as Consul's snapshots are, and not a Legate snapshot (copy a Consul cluster's data with `legate import`)")
	case len(line) == 0 && errors.Is(err, io.EOF):
		return model.Invalid("the snapshot is empty (make one with `legate snapshot save`)")
	case err != nil || !isOurs || versionErr != nil:
		return model.Invalid("this is not a Legate snapshot (make one with `legate snapshot save`)")
	case version != FormatVersion:
		return model.Invalid("the snapshot has format %d and this version of Legate reads format %d (use the version that saved it, or a newer one)", version, FormatVersion)
	}
	return nil
}
