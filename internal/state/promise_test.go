package state

import (
	"reflect"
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

// The decoder skips a field that it does not know, so a renamed one would lose its value in silence.
func TestPromisedFieldsOfCommandsRemain(t *testing.T) {
	var names []string
	for name, newCommand := range schema.commands {
		names = append(names, promise.StoredFields(name, reflect.TypeOf(newCommand()), "cbor", "json")...)
	}
	promise.Keep(t, "command-fields", names)
}
