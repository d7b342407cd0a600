package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/legate-mesh/legate/internal/document"
)

// Sources is what the command line says to read. A later source overrides an
// earlier one, and lists join: files in order, then flags, then -hcl.
type Sources struct {
	Dev    bool
	Paths  []string // files, and directories of them
	Format string   // "hcl" or "json" to read every file whatever its name
	HCL    []string
	// Reloading says that the agent is running, and so may hold services that no file defines.
	Reloading bool

	flags []source // see DeclareFlags
}

// source is one parsed file, flag or -hcl fragment.
type source struct {
	name string
	root *document.Node
}

// Files returns the files that Load would read now, and those in the
// directories that it would skip.
func (s Sources) Files() (files, skipped []string, err error) {
	for _, path := range s.Paths {
		info, err := os.Stat(path)
		if err != nil {
			return nil, nil, document.InFile(path, errors.Unwrap(err))
		}
		if !info.IsDir() {
			files = append(files, path)
			continue
		}
		entries, err := os.ReadDir(path)
		if err != nil {
			return nil, nil, document.InFile(path, errors.Unwrap(err))
		}
		for _, entry := range entries {
			file := filepath.Join(path, entry.Name())
			switch {
			case isEditorLitter(entry.Name()) || isDirectory(file):
			case s.Format != "" || hasConfigExtension(file):
				files = append(files, file)
			default:
				skipped = append(skipped, file)
			}
		}
	}
	return files, skipped, nil
}

// isEditorLitter recognizes macOS's attribute files and Emacs's locks, which
// keep the extension of the file that they sit beside.
func isEditorLitter(name string) bool {
	return strings.HasPrefix(name, "._") || strings.HasPrefix(name, ".#")
}

// isDirectory follows links, of which a Kubernetes ConfigMap is made.
func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func hasConfigExtension(path string) bool {
	extension := strings.ToLower(filepath.Ext(path))
	return extension == ".hcl" || extension == ".json"
}

// read parses every source, in the order in which they apply.
func (l *loader) read(s Sources) []source {
	if s.Format != "" && s.Format != "hcl" && s.Format != "json" {
		l.errs = append(l.errs, fmt.Errorf("-config-format is %q: it must be hcl or json", s.Format))
		return nil
	}
	files, skipped, err := s.Files()
	if err != nil {
		l.errs = append(l.errs, err)
	}
	l.Files = files
	for _, file := range skipped {
		l.Warnings = append(l.Warnings, fmt.Sprintf("%s: skipped, because its name does not end in .hcl or .json", file))
	}
	var sources []source
	add := func(name string, root *document.Node, err error) {
		if err == nil && root.Kind != document.Object {
			err = &document.Error{Line: root.Line, Err: fmt.Errorf("expected an object of settings, found %s", root.Kind)}
		}
		if err != nil {
			l.errs = append(l.errs, document.InFile(name, err))
			return
		}
		sources = append(sources, source{name: name, root: root})
	}
	for _, file := range files {
		root, err := readFile(file, s.Format)
		add(file, root, err)
	}
	sources = append(sources, s.flags...)
	for _, fragment := range s.HCL {
		root, err := document.Parse([]byte(fragment))
		add("-hcl", root, err)
	}
	return sources
}

func readFile(path, format string) (*document.Node, error) {
	if cmp.Or(format, strings.TrimPrefix(strings.ToLower(filepath.Ext(path)), ".")) == "json" {
		return document.ReadFileWith(path, document.ParseJSON)
	}
	return document.ReadFileWith(path, document.Parse)
}

// nest returns the field that sets the dotted key to value.
func nest(key string, line int, value *document.Node) document.Field {
	first, rest, nested := strings.Cut(key, ".")
	if nested {
		value = object(nest(rest, line, value))
	}
	return document.Field{Key: first, Line: line, Value: value}
}

func object(fields ...document.Field) *document.Node {
	return &document.Node{Kind: document.Object, Fields: fields}
}

// lookup returns every field of node that sets the dotted key to something other than null.
func lookup(node *document.Node, key string) []document.Field {
	first, rest, nested := strings.Cut(document.Fold(key), ".")
	var found []document.Field
	for _, block := range node.Elements() {
		for _, field := range block.Fields {
			switch {
			case document.Fold(field.Key) != first || field.Value.Kind == document.Null:
			case nested:
				found = append(found, lookup(field.Value, rest)...)
			default:
				found = append(found, field)
			}
		}
	}
	return found
}
