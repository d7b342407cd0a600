// Uuid-fe is a front end in plain HTTP, on the port in $PORT. For each request it
// fetches a UUID from uuid-api over the mesh's mutual TLS.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/legate-mesh/legate/connect"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	service, err := connect.NewService(ctx, "uuid-fe", connect.Options{})
	if err != nil {
		return err
	}
	defer func() { _ = service.Close() }()

	listener, err := net.Listen("tcp", ":"+os.Getenv("PORT"))
	if err != nil {
		return err
	}
	log.Printf("serving HTTP on %s", listener.Addr())

	server := &http.Server{Handler: frontEnd{mesh: service.HTTPClient()}, ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

type frontEnd struct{ mesh *http.Client }

func (f frontEnd) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	id, err := f.fetch(r.Context())
	if err != nil {
		http.Error(w, "uuid-api did not answer: "+err.Error(), http.StatusBadGateway)
		return
	}
	_, _ = w.Write(id)
}

func (f frontEnd) fetch(ctx context.Context) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	// The host is the service's name: the client finds an instance and checks who answers.
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://uuid-api/", nil)
	if err != nil {
		return nil, err
	}
	response, err := f.mesh.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("status %s", response.Status)
	}
	return io.ReadAll(io.LimitReader(response.Body, 1024))
}
