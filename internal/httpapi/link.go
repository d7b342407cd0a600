package httpapi

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"

	"github.com/legate-mesh/legate/internal/link"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/relay"
	"github.com/legate-mesh/legate/internal/replica"
)

// NodeRoutes returns the routes that agents use under their node's key.
func NodeRoutes(calls *relay.Calls, publisher *replica.Publisher) []Route {
	return []Route{
		{
			Method: http.MethodPost, Path: relay.CallPath, Place: OnLeader, Access: NodeKey,
			Limit: Limit{Bytes: relay.MaxCallBytes},
			Serve: func(r *Request) error {
				body, err := r.Body()
				if err != nil {
					return err
				}
				if body, err = calls.Serve(r.Context(), r.Rest, r.Origin, body); err != nil {
					return err
				}
				r.Bytes(http.StatusOK, "application/cbor", body)
				return nil
			},
		},
		{Method: http.MethodGet, Path: replica.Path, Place: OnServer, Access: NodeKey, Serve: func(r *Request) error {
			if conn, err := relay.AcceptUpgrade(r.Writer); err == nil {
				publisher.Serve(r.Context(), r.Origin, conn)
			}
			return nil
		}},
	}
}

// ServeLink serves handler on the streams that other agents open, until ctx
// ends. It closes streams, and returns once every request has.
func ServeLink(ctx context.Context, streams net.Listener, handler http.Handler, log *slog.Logger) error {
	var serving sync.RWMutex // unlike Server.Shutdown, it also waits for hijacked streams
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, linked := relay.OriginOf(r); !linked || !serving.TryRLock() {
				panic(http.ErrAbortHandler)
			}
			defer serving.RUnlock()
			handler.ServeHTTP(w, r)
		}),
		BaseContext: func(net.Listener) context.Context { return ctx },
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			peer, ok := link.PeerOf(conn)
			if !ok {
				return ctx
			}
			return relay.WithPeer(ctx, relay.Origin{
				ID: peer.ID, Name: peer.Name, Server: peer.Role == model.RoleServer, ByToken: peer.Proof == model.ProofJoinToken,
			})
		},
		ReadHeaderTimeout: model.HandshakeTimeout,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	defer serving.Lock()
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(streams); !errors.Is(err, http.ErrServerClosed) && ctx.Err() == nil {
		_ = server.Close()
		return err
	}
	return nil
}
