package telemetry

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// RotateOptions describe a file that is set aside when it is too large or too old.
type RotateOptions struct {
	Path     string
	Mode     fs.FileMode   // 0640 if unset
	MaxBytes int64         // 0: any size
	MaxAge   time.Duration // 0: any age
	MaxFiles int           // how many old files to keep: 0 keeps all, and -1 none
}

// A RotatingFile appends to one path, and renames a full file from NAME.EXT to
// NAME-UNIXNANO.EXT. A Write is never split between files. It is safe for
// concurrent use.
type RotatingFile struct {
	options RotateOptions

	mu     sync.Mutex
	file   *os.File // nil after a failed rotation, which the next Write repairs
	size   int64
	opened time.Time
	closed bool
}

// OpenRotating opens the file, and creates it and its directory if need be.
func OpenRotating(options RotateOptions) (*RotatingFile, error) {
	f := &RotatingFile{options: options}
	if err := f.open(); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *RotatingFile) open() error {
	if err := os.MkdirAll(filepath.Dir(f.options.Path), 0o750); err != nil {
		return err
	}
	file, err := os.OpenFile(f.options.Path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, cmp.Or(f.options.Mode, 0o640))
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err != nil {
		return errors.Join(err, file.Close())
	}
	f.file, f.size, f.opened = file, info.Size(), time.Now()
	// A device such as /dev/stdout must never be renamed.
	if !info.Mode().IsRegular() {
		f.options.MaxBytes, f.options.MaxAge = 0, 0
	}
	return nil
}

// Write appends data. If the rotation before it fails, the data is still
// written where it can be, and the error is returned.
func (f *RotatingFile) Write(data []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return 0, fs.ErrClosed
	}
	var rotateErr error
	if f.file != nil && f.full(len(data)) {
		rotateErr = f.setAside()
	}
	if f.file == nil {
		if err := f.open(); err != nil {
			return 0, err
		}
	}
	n, err := f.file.Write(data)
	f.size += int64(n)
	return n, errors.Join(rotateErr, err)
}

func (f *RotatingFile) full(incoming int) bool {
	tooLarge := f.options.MaxBytes > 0 && f.size+int64(incoming) > f.options.MaxBytes
	tooOld := f.options.MaxAge > 0 && time.Since(f.opened) >= f.options.MaxAge
	return f.size > 0 && (tooLarge || tooOld)
}

func (f *RotatingFile) setAside() error {
	closeErr := f.file.Close()
	f.file = nil
	stamps, err := f.oldStamps()
	if err != nil {
		return err
	}
	// The stamp must rise even if the clock does not, or a file would be overwritten.
	stamp := time.Now().UnixNano()
	if len(stamps) > 0 {
		stamp = max(stamp, stamps[len(stamps)-1]+1)
	}
	if err := os.Rename(f.options.Path, f.oldPath(stamp)); err != nil {
		return err
	}
	return errors.Join(closeErr, f.prune(append(stamps, stamp)))
}

func (f *RotatingFile) prune(stamps []int64) error {
	if f.options.MaxFiles == 0 {
		return nil
	}
	var errs []error
	surplus := len(stamps) - max(f.options.MaxFiles, 0)
	for _, stamp := range stamps[:max(surplus, 0)] {
		errs = append(errs, os.Remove(f.oldPath(stamp)))
	}
	return errors.Join(errs...)
}

func (f *RotatingFile) oldPath(stamp int64) string {
	extension := filepath.Ext(f.options.Path)
	return fmt.Sprintf("%s-%d%s", strings.TrimSuffix(f.options.Path, extension), stamp, extension)
}

// oldStamps returns the stamps of the files that were set aside, oldest first.
func (f *RotatingFile) oldStamps() ([]int64, error) {
	entries, err := os.ReadDir(filepath.Dir(f.options.Path))
	if err != nil {
		return nil, err
	}
	// A neighbour's "consul-2.log" is not ours: a stamp is far larger.
	const earliestStamp = 1e17
	var stamps []int64
	for _, entry := range entries {
		stem := strings.TrimSuffix(entry.Name(), filepath.Ext(f.options.Path))
		stamp, err := strconv.ParseInt(stem[strings.LastIndexByte(stem, '-')+1:], 10, 64)
		if err == nil && stamp > earliestStamp && entry.Name() == filepath.Base(f.oldPath(stamp)) {
			stamps = append(stamps, stamp)
		}
	}
	slices.Sort(stamps)
	return stamps, nil
}

// Close closes the file. Later writes fail.
func (f *RotatingFile) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	file := f.file
	f.file, f.closed = nil, true
	if file == nil {
		return nil
	}
	return file.Close()
}
