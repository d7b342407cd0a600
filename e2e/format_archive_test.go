package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/legate-mesh/legate/e2e/harness"
)

// formatPack archives a data directory. Git would keep neither its modes nor
// its log's reserved space small.
func formatPack(t *testing.T, dir, archive string) {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	writer := tar.NewWriter(zipper)
	files := storageContents(t, dir)
	for _, path := range slices.Sorted(maps.Keys(files)) {
		if strings.Contains(files[path], dir) {
			t.Errorf("%s holds its own path", path)
		}
		info, err := os.Stat(path)
		harness.Check(t, err)
		name := filepath.ToSlash(path[len(dir)+1:])
		harness.Check(t, writer.WriteHeader(&tar.Header{Name: name, Mode: int64(info.Mode().Perm()), Size: info.Size()}))
		_, err = io.WriteString(writer, files[path])
		harness.Check(t, err)
	}
	harness.Check(t, errors.Join(writer.Close(), zipper.Close()))
	harness.Check(t, os.WriteFile(archive, packed.Bytes(), 0o644))
}

func formatUnpack(t *testing.T, archive, dir string) {
	packed, err := os.ReadFile(archive)
	harness.Check(t, err)
	unzipper, err := gzip.NewReader(bytes.NewReader(packed))
	harness.Check(t, err)
	for reader := tar.NewReader(unzipper); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return
		}
		harness.Check(t, err)
		name, err := filepath.Localize(header.Name)
		harness.Check(t, err)
		content, err := io.ReadAll(reader)
		harness.Check(t, err)
		path := filepath.Join(dir, name)
		harness.Check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		harness.Check(t, os.WriteFile(path, content, fs.FileMode(header.Mode)))
	}
}
