// Package e2e tests the real legate binary through its public doors. There is
// one file for each area; package harness starts and stops the processes.
package e2e

import (
	"testing"

	"github.com/legate-mesh/legate/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
