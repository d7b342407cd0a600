package accesslog

import (
	"bytes"
	"encoding/json"
	"io"
	"log/slog"
	"testing"
	"testing/synctest"
)

func TestAStuckReaderLosesLinesAndHoldsNobodyUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		log := start(writer, func() { _ = writer.Close() }, slog.New(slog.DiscardHandler))
		const sent, path = 3 * maxQueued, "/a\n\"b"
		before := dropped.With().Value()
		for range sent {
			log.Write(Entry{Path: path})
		}
		go log.Close()
		written, _ := io.ReadAll(reader)
		lines := 0
		for line := range bytes.Lines(written) {
			var entry Entry
			if err := json.Unmarshal(line, &entry); err != nil || entry.Path != path {
				t.Fatalf("the line %q: %v", line, err)
			}
			lines++
		}
		if lost := int(dropped.With().Value() - before); lines < maxQueued || lost == 0 || lines+lost != sent {
			t.Errorf("of %d lines, %d were written and %d counted as lost", sent, lines, lost)
		}
	})
}
