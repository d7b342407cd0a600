package members

import (
	"reflect"
	"slices"
	"testing"

	"github.com/legate-mesh/legate/internal/promise"
)

// Without these files, servers that were all restarted could not find their majority.
func TestPromisedFilesKeepTheirNamesAndFields(t *testing.T) {
	promise.Keep(t, "member-files", slices.Concat(
		promise.StoredFields(peersFile, reflect.TypeFor[[]peer](), "json"),
		promise.StoredFields(memoryFile, reflect.TypeFor[membership](), "json"),
	))
}
