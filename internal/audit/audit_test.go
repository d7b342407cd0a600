package audit

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/legate-mesh/legate/internal/config"
)

// record runs write on a log with one sink, and returns the events in each of its files.
func record(t *testing.T, sink config.AuditSink, write func(*Log)) (files [][]Event) {
	t.Helper()
	dir := t.TempDir()
	sink.Path = filepath.Join(dir, "audit.json")
	log, err := Open(map[string]config.AuditSink{"main": sink}, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	write(log)
	if err := log.Close(); err != nil {
		t.Fatal(err)
	}
	paths, _ := filepath.Glob(filepath.Join(dir, "*"))
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		var events []Event
		for line := range bytes.Lines(data) {
			var event Event
			if err := json.Unmarshal(line, &event); err != nil {
				t.Fatalf("%q: %v", line, err)
			}
			events = append(events, event)
		}
		files = append(files, events)
	}
	return files
}

func TestRotationKeepsWholeLinesAndFewFiles(t *testing.T) {
	const path = "/v1/kv/a\n{\"type\":\"forged\"}"
	files := record(t, config.AuditSink{RotateBytes: 1000, RotateMaxFiles: 2}, func(log *Log) {
		for status := range 100 {
			log.Record(Event{Type: Change, Path: path, Status: status})
		}
	})
	if len(files) != 3 {
		t.Fatalf("%d files, want the present one and 2 old", len(files))
	}
	present := files[2]
	if last := present[len(present)-1]; last.Status != 99 || last.Path != path {
		t.Errorf("the last event is %+v", last)
	}
}

func TestAFloodOfUnknownTokensIsCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events := record(t, config.AuditSink{}, func(log *Log) {
			for range 1000 {
				log.Record(Event{Type: UnknownToken})
			}
			log.Record(Event{Type: Denial})
			time.Sleep(unknownSpacing)
			log.Record(Event{Type: UnknownToken})
		})[0]
		if len(events) != 3 || events[1].Type != Denial || events[2].Skipped != 999 {
			t.Errorf("got %+v", events)
		}
	})
}
