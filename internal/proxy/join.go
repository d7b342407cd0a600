package proxy

import (
	"context"
	"net"

	"github.com/legate-mesh/legate/connect"
	"github.com/legate-mesh/legate/internal/splice"
)

// meteredSide counts what passes. Each count belongs to the one direction that moves it.
type meteredSide struct {
	splice.Plain
	read, written int64
}

func (m *meteredSide) Read(data []byte) (int, error) {
	n, err := m.Plain.Read(data)
	m.read += int64(n)
	return n, err
}

func (m *meteredSide) Write(data []byte) (int, error) {
	n, err := m.Plain.Write(data)
	m.written += int64(n)
	return n, err
}

// join carries data between the mesh and the local service until both have
// finished, one fails, the mesh connection is cut or ctx ends. It closes both.
func join(ctx context.Context, mesh *connect.Conn, local net.Conn) (toLocal, toMesh int64) {
	plain := &meteredSide{Plain: splice.Plain{Conn: local}}
	// A direction that is stuck writing to the local service would not notice a cut.
	stopCut := context.AfterFunc(mesh.Context(), plain.Reset)
	stopAbort := context.AfterFunc(ctx, mesh.Reset)
	splice.Both(mesh, plain)
	stopAbort()
	if !stopCut() {
		plain.Reset()
	}
	_ = plain.Close()
	_ = mesh.Close()
	return plain.written, plain.read
}
