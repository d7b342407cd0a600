//go:build linux && interop

package faults

import (
	"cmp"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/legate-mesh/legate/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// TestCommand is scripts/faults, which passes its flags in the environment.
func TestCommand(t *testing.T) {
	options := Options{Logs: os.Getenv("FAULTS_LOGS")}
	var err error
	if options.Seed, err = strconv.ParseUint(cmp.Or(os.Getenv("FAULTS_SEED"), "1"), 10, 64); err != nil {
		t.Fatalf("-seed takes a whole number: %v", err)
	}
	if options.From, err = strconv.Atoi(cmp.Or(os.Getenv("FAULTS_FROM"), "1")); err != nil {
		t.Fatalf("-from takes a round's number: %v", err)
	}
	if options.Duration, err = time.ParseDuration(cmp.Or(os.Getenv("FAULTS_DURATION"), "0")); err != nil || options.Duration < 0 {
		t.Fatalf("-duration takes a time such as 30m, not %q", os.Getenv("FAULTS_DURATION"))
	}
	Isolated(t, options, func(t *testing.T, trial *Trial) {
		planted := os.Getenv("FAULTS_PLANT")
		if planted == "" {
			trial.Run()
			return
		}
		for name, err := range trial.Plant(planted) {
			t.Errorf("VIOLATION of %s: %v", name, err)
		}
	})
}
