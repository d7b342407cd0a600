package proxy

import (
	"context"
	"net"

	"github.com/legate-mesh/legate/connect"
	"github.com/legate-mesh/legate/internal/splice"
)

// join carries data between the mesh and the local service until both have
// finished, one fails, the mesh connection is cut or ctx ends. It closes both.
func join(ctx context.Context, mesh *connect.Conn, local net.Conn) (toLocal, toMesh int64) {
	plain := splice.Plain{Conn: local}
	// A direction that is stuck writing to the local service would not notice a cut.
	stopCut := context.AfterFunc(mesh.Context(), plain.Reset)
	stopAbort := context.AfterFunc(ctx, mesh.Reset)
	toMesh, toLocal = splice.Both(mesh, plain)
	stopAbort()
	if !stopCut() {
		plain.Reset()
	}
	_ = plain.Close()
	_ = mesh.Close()
	return toLocal, toMesh
}
