package agent

import (
	"testing"

	"github.com/legate-mesh/legate/internal/promise"
)

func TestPromisedRoutesRemain(t *testing.T) {
	var names []string
	for _, route := range startInProcess(t).routes {
		names = append(names, route.Method+" "+route.Path)
	}
	promise.Keep(t, "routes", names)
}
