package cli

import (
	"testing"

	"github.com/legate-mesh/legate/internal/promise"
)

func TestPromisedCommandsAndFlagsRemain(t *testing.T) {
	var names []string
	for _, cmd := range allCommands() {
		names = append(names, cmd.Name)
		f, _ := cmd.flags()
		for _, flag := range f.names() {
			names = append(names, cmd.Name+" -"+flag)
		}
	}
	promise.Keep(t, "flags", names)
}
