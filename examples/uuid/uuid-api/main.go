// Uuid-api answers each request with a new UUID. It speaks the mesh's mutual TLS
// itself, on the port in $PORT, and leaves registering to whatever runs it.
package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/google/uuid"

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

	// The agent's address, the token and the TLS files come from the environment.
	service, err := connect.NewService(ctx, "uuid-api", connect.Options{})
	if err != nil {
		return err
	}
	defer func() { _ = service.Close() }()

	listener, err := service.Listen(ctx, ":"+os.Getenv("PORT"), connect.ListenOptions{})
	if err != nil {
		return err
	}
	log.Printf("serving as %s on %s", service.Identity(), listener.Addr())

	server := &http.Server{Handler: http.HandlerFunc(generate), ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

// generate is reached only by callers that the intentions allow.
func generate(w http.ResponseWriter, r *http.Request) {
	caller, _ := connect.Caller(r)
	log.Printf("a UUID for %s", caller.Service)
	fmt.Fprintln(w, uuid.NewString())
}
