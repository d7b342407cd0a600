package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/legate-mesh/legate/internal/apiclient"
)

// maxInput bounds what a command reads whole from a file or standard input.
const maxInput = 256 << 20

// A Console is a command's view of its process.
type Console struct {
	In       io.Reader
	Out, Err io.Writer
	Getenv   func(name string) string
	// Program is "legate", or "consul" when the binary is linked under that name. Main sets it.
	Program string
}

// Printf writes to standard output.
func (c *Console) Printf(format string, args ...any) { _, _ = fmt.Fprintf(c.Out, format, args...) }

// Println writes a line to standard output.
func (c *Console) Println(line string) { c.Printf("%s\n", line) }

// Warnf writes a line to standard error.
func (c *Console) Warnf(format string, args ...any) { _, _ = fmt.Fprintf(c.Err, format+"\n", args...) }

// Env returns the variable LEGATE_name, or else CONSUL_name.
func (c *Console) Env(name string) string { return apiclient.Env(c.Getenv, name) }

// JSON writes value, indented, to standard output.
func (c *Console) JSON(value any) error {
	encoder := json.NewEncoder(c.Out)
	encoder.SetIndent("", "    ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// Table writes rows in aligned columns, under header unless that is nil.
func (c *Console) Table(header []string, rows [][]string) error {
	if header != nil {
		rows = append([][]string{header}, rows...)
	}
	var aligned strings.Builder
	w := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = printable(cell)
		}
		_, _ = fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	if err := w.Flush(); err != nil {
		return err
	}
	for line := range strings.Lines(aligned.String()) {
		if _, err := fmt.Fprintln(c.Out, strings.TrimRight(line, " \n")); err != nil {
			return err
		}
	}
	return nil
}

// printable quotes text that would break a row or drive the terminal.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) || r == unicode.ReplacementChar }) {
		return strconv.Quote(text)
	}
	return text
}

// Data returns what an argument stands for: standard input for "-", a file's
// bytes for "@FILE", and otherwise the argument itself.
func (c *Console) Data(arg string) ([]byte, error) {
	if arg == "-" {
		return c.File(arg)
	}
	if path, ok := strings.CutPrefix(arg, "@"); ok {
		return c.File(path)
	}
	return []byte(arg), nil
}

// File returns the bytes of the file at path, or of standard input for "-".
func (c *Console) File(path string) ([]byte, error) {
	source, name := c.In, "standard input"
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
		source, name = file, path
	}
	data, err := io.ReadAll(io.LimitReader(source, maxInput+1))
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	if len(data) > maxInput {
		return nil, fmt.Errorf("%s is larger than %d MiB", name, maxInput>>20)
	}
	return data, nil
}
