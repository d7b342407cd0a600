package telemetry

import (
	"bytes"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestLinesHaveConsulsLayout(t *testing.T) {
	for asJSON, want := range map[bool]string{
		false: `Z [WARN]  agent.dns: slow: port=53 query.name="a b" query.error=boom`,
		true:  `Z","port":53,"query.name":"a b","query.error":"boom"}`,
	} {
		var out bytes.Buffer
		log := Named(NewLogger(&out, "agent", slog.LevelInfo, asJSON), "dns").With("port", 53).WithGroup("query")
		log.Debug("hidden")
		record := slog.NewRecord(time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC), slog.LevelWarn, "slow", 0)
		record.Add("name", "a b", "error", errors.New("boom"))
		if err := log.Handler().Handle(t.Context(), record); err != nil {
			t.Fatal(err)
		}
		if asJSON {
			want = `{"@level":"warn","@message":"slow","@module":"agent.dns","@timestamp":"2030-01-02T03:04:05.000000` + want
		} else {
			want = "2030-01-02T03:04:05.000" + want
		}
		if got := out.String(); got != want+"\n" {
			t.Errorf("got  %swant %s", got, want)
		}
	}
}

func TestUsersTextCannotForgeALine(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.OneOf(rapid.String(), rapid.StringOf(rapid.SampledFrom([]rune("\n\r\x1b\"= a\u2028")))).Draw(t, "text")
		var plain, structured bytes.Buffer
		Named(NewLogger(&plain, "", slog.LevelInfo, false), text).Info(text, "k"+text, text)
		if line := strings.TrimSuffix(plain.String(), "\n"); strings.ContainsFunc(line, func(r rune) bool { return !strconv.IsPrint(r) }) {
			t.Fatalf("the line holds a control character: %q", line)
		}
		NewLogger(&structured, "", slog.LevelInfo, true).Info(text, "value", text)
		var fields map[string]string
		if err := json.Unmarshal(structured.Bytes(), &fields); err != nil || fields["value"] != text || fields["@message"] != text {
			t.Fatalf("%s does not read back as %q: %v", structured.Bytes(), text, err)
		}
	})
}

func TestSlowMonitorLosesLinesAndIsTold(t *testing.T) {
	var out bytes.Buffer
	logs, err := OpenLogs(&out, LogOptions{Level: slog.LevelError})
	if err != nil {
		t.Fatal(err)
	}
	log, monitor := logs.Logger(), logs.Monitor(slog.LevelDebug, false)
	for range monitorBacklog + 7 {
		log.Debug("detail")
	}
	var last []byte
	for range monitorBacklog + 1 {
		if last, err = monitor.Next(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	if !strings.Contains(string(last), "lost_lines=7") || out.Len() > 0 {
		t.Errorf("the monitor ended with %q, and the log holds %q", last, out.String())
	}
	if monitor.Close(); log.Enabled(t.Context(), slog.LevelDebug) {
		t.Error("debug lines are still made after the monitor closed")
	}
}

func TestQuietWritesEachMessageOnceAnInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		log := Quiet(NewLogger(&out, "", slog.LevelInfo, false), time.Minute)
		for i := range 5 {
			log.With("i", i).Warn("refused")
		}
		log.Warn("other")
		time.Sleep(time.Minute)
		log.Warn("refused")
		lines := strings.Split(strings.TrimSpace(out.String()), "\n")
		if len(lines) != 3 || !strings.HasSuffix(lines[2], "refused: suppressed=4") {
			t.Errorf("log:\n%s", out.String())
		}
	})
}

func TestLimiterIsBoundedAndForgets(t *testing.T) {
	limiter := NewLimiter(0)
	for i := range 3 * maxRemembered {
		limiter.Allow(strconv.Itoa(i))
	}
	if n := limiter.seen.Len(); n > maxRemembered {
		t.Errorf("%d keys are remembered", n)
	}
	first, second := limiter.Allow("k"), limiter.Allow("k")
	limiter.Forget("k")
	if third := limiter.Allow("k"); !first || second || !third {
		t.Errorf("allowed %v, %v and, once forgotten, %v", first, second, third)
	}
}

func TestRotation(t *testing.T) {
	for name, tc := range map[string]struct {
		options RotateOptions
		want    string // each file, oldest first
	}{
		"by size":      {RotateOptions{MaxBytes: 4}, "1\n2\n|3\n4\n|5\n"},
		"by age":       {RotateOptions{MaxAge: 4 * time.Hour}, "1\n2\n3\n4\n|5\n"},
		"keeping one":  {RotateOptions{MaxBytes: 4, MaxFiles: 1}, "3\n4\n|5\n"},
		"keeping none": {RotateOptions{MaxBytes: 4, MaxFiles: -1}, "5\n"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			neighbour := filepath.Join(dir, "a-2.log")
			if err := os.WriteFile(neighbour, []byte("neighbour"), 0o600); err != nil {
				t.Fatal(err)
			}
			synctest.Test(t, func(t *testing.T) {
				tc.options.Path = filepath.Join(dir, "a.log")
				file, err := OpenRotating(tc.options)
				if err != nil {
					t.Fatal(err)
				}
				defer func() { _ = file.Close() }()
				for i := 1; i <= 5; i++ {
					if _, err := file.Write([]byte(strconv.Itoa(i) + "\n")); err != nil {
						t.Fatal(err)
					}
					time.Sleep(time.Hour)
				}
			})
			paths, _ := filepath.Glob(filepath.Join(dir, "*"))
			var files []string
			for _, path := range paths {
				data, _ := os.ReadFile(path)
				files = append(files, string(data))
			}
			if got := strings.Join(files, "|"); got != "neighbour|"+tc.want {
				t.Errorf("files = %q, want the neighbour and %q", got, tc.want)
			}
		})
	}
}
