package ui

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"
)

//go:embed static
var static embed.FS

// settingsName is the one module that is not embedded, since it depends on the agent.
const settingsName = "app/settings.js"

// contentTypes does not come from the system, whose table may have another type for modules.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".svg":  "image/svg+xml",
	".txt":  "text/plain; charset=utf-8",
}

// files holds the embedded files by name, and the page also under "". An agent
// whose UI nobody opens never loads them.
var files = sync.OnceValue(func() map[string]*file {
	byName := make(map[string]*file)
	// Reading an embedded tree cannot fail.
	_ = fs.WalkDir(static, "static", func(name string, entry fs.DirEntry, _ error) error {
		if !entry.IsDir() {
			content, _ := static.ReadFile(name)
			byName[strings.TrimPrefix(name, "static/")] = newFile(name, content)
		}
		return nil
	})
	byName[""] = byName["index.html"]
	return byName
})

type file struct {
	contentType, etag string
	content           []byte
	gzipped           func() []byte
}

func newFile(name string, content []byte) *file {
	digest := sha256.Sum256(content)
	return &file{
		contentType: contentTypes[path.Ext(name)], content: content,
		etag: fmt.Sprintf(`W/"%x"`, digest[:12]), // weak, since it stands for both encodings
		gzipped: sync.OnceValue(func() []byte {
			var packed bytes.Buffer
			w := gzip.NewWriter(&packed)
			_, _ = w.Write(content) // a bytes.Buffer cannot fail
			_ = w.Close()
			return packed.Bytes()
		}),
	}
}

func (f *file) serve(w http.ResponseWriter, r *http.Request) {
	header, content := w.Header(), f.content
	header.Set("Content-Type", f.contentType)
	header.Set("ETag", f.etag)
	header.Set("Vary", "Accept-Encoding")
	// Browsers send no weights. Whoever does gets the plain file, which is always right.
	if accepted := r.Header.Get("Accept-Encoding"); strings.Contains(accepted, "gzip") && !strings.Contains(accepted, ";") {
		header.Set("Content-Encoding", "gzip")
		content = f.gzipped()
	}
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
}
