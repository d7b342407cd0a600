package httpapi

import (
	"log/slog"
	"sync"

	"github.com/legate-mesh/legate/internal/model"
)

// LogMeshOff returns an observer that logs the first request to fail because the mesh is off.
func LogMeshOff(log *slog.Logger) func(*Request, Result) {
	var once sync.Once
	return func(r *Request, result Result) {
		// A relayed error has only its kind and its text.
		if model.KindOf(result.Err) == model.KindRefused && result.Err.Error() == model.ErrMeshOff.Error() {
			once.Do(func() {
				log.Warn("refused a request because the mesh is off: set connect.enabled = true on the servers; later ones are not logged", "route", r.Route.Path)
			})
		}
	}
}
