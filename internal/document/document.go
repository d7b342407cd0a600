// Package document reads HCL and JSON the way Consul's users write them, and
// decodes them into structs. Files and request bodies share it, so they share
// its bounds and its errors, which give the line and the key.
package document

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Bounds on input.
const (
	MaxDepth    = 64       // nested objects and lists
	MaxFileSize = 16 << 20 // bytes that ReadFile and ReadAll accept
)

// Error is a fault at one place in a document. It never quotes a string from
// the document that could be a secret.
type Error struct {
	File string // empty unless set by InFile
	Line int    // from 1; 0 when unknown
	Key  string // such as "services[2].port"; empty for a syntax error
	Err  error
}

func (e *Error) Error() string {
	var where string
	switch {
	case e.File != "" && e.Line > 0:
		where = fmt.Sprintf("%s:%d: ", e.File, e.Line)
	case e.File != "":
		where = e.File + ": "
	case e.Line > 0:
		where = fmt.Sprintf("line %d: ", e.Line)
	}
	if e.Key != "" {
		where += e.Key + ": "
	}
	return where + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

// InFile returns err with the name of the file that it is about, or nil.
func InFile(name string, err error) error {
	if err == nil {
		return nil
	}
	located := asError(err, 0)
	located.File = name
	return located
}

// asError returns a copy of err if it is an Error, and else places it on line.
func asError(err error, line int) *Error {
	if located, ok := err.(*Error); ok { //nolint:errorlint // unwrapping would drop the wrapper's words
		clone := *located
		return &clone
	}
	return &Error{Line: line, Err: err}
}

func errorAt(line int, format string, args ...any) error {
	return &Error{Line: line, Err: fmt.Errorf(format, args...)}
}

func tooDeep(line int) error {
	return errorAt(line, "nested deeper than the limit of %d levels", MaxDepth)
}

// Parse reads JSON if data starts with a bracket, and otherwise HCL. A blank
// document is an empty object.
func Parse(data []byte) (*Node, error) {
	text, err := Text(data)
	if err != nil {
		return nil, err
	}
	if start := bytes.TrimSpace(text); len(start) > 0 && (start[0] == '{' || start[0] == '[') {
		return parseJSON(text)
	}
	return parseHCL(text)
}

// ParseJSON reads JSON only. A blank document is an empty object.
func ParseJSON(data []byte) (*Node, error) {
	text, err := Text(data)
	if err != nil {
		return nil, err
	}
	return parseJSON(text)
}

// Text returns data as UTF-8 with Unix line ends, however an editor saved it.
func Text(data []byte) ([]byte, error) {
	if decoder := decoderOf(data); decoder != nil {
		var err error
		if data, _, err = transform.Bytes(decoder, data); err != nil {
			return nil, fmt.Errorf("decoding the text: %w", err)
		}
	}
	if bytes.IndexByte(data, '\r') >= 0 {
		data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
		data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	if utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 {
		return data, nil
	}
	line := 1
	for text := range bytes.Lines(data) {
		if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
			break
		}
		line++
	}
	return nil, errorAt(line, "this is not UTF-8 text: save it as UTF-8")
}

// decoderOf tells the encoding from the first bytes. It is nil for most input, which skips the copy.
func decoderOf(data []byte) transform.Transformer {
	switch {
	case len(data) < 2:
		return nil
	case data[0] >= utf8.RuneSelf: // as every byte order mark starts
		return unicode.BOMOverride(transform.Nop)
	case len(data)%2 == 1 || (data[0] == 0) == (data[1] == 0):
		return nil
	case data[0] == 0: // a document starts in ASCII, so one zero byte gives UTF-16 away
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()
	}
	return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
}

// ReadAll reads r to its end, or fails once it passes MaxFileSize.
func ReadAll(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxFileSize+1))
	if err == nil && len(data) > MaxFileSize {
		return nil, fmt.Errorf("larger than the limit of %d MiB", MaxFileSize>>20)
	}
	return data, err
}

// ReadFile parses the file at path: as JSON if its name ends in .json, and
// otherwise as Parse does. Its errors name the file.
func ReadFile(path string) (*Node, error) {
	if strings.HasSuffix(strings.ToLower(path), ".json") {
		return ReadFileWith(path, ParseJSON)
	}
	return ReadFileWith(path, Parse)
}

// ReadFileWith is ReadFile with the given parser.
func ReadFileWith(path string, parse func([]byte) (*Node, error)) (*Node, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, InFile(path, errors.Unwrap(err))
	}
	defer func() { _ = file.Close() }()
	data, err := ReadAll(file)
	if err != nil {
		return nil, InFile(path, err)
	}
	root, err := parse(data)
	return root, InFile(path, err)
}
