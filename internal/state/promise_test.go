package state

import (
	"testing"

	"github.com/legate-mesh/legate/internal/promise"
)

func TestPromisedCommandsAndTablesRemain(t *testing.T) {
	var names []string
	for name := range schema.commands {
		names = append(names, "command "+name)
	}
	for _, s := range schema.sections {
		names = append(names, "table "+s.name)
	}
	promise.Keep(t, "stored", names)
}
