//go:build interop

package e2e

import (
	"testing"

	"github.com/legate-mesh/legate/e2e/harness"
)

func TestInteropImportFromConsul(t *testing.T) {
	t.Parallel()
	importScenario(t, harness.Consul(t, importConfig("old")), 10_000)
}
