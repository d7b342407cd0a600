package connect_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/legate-mesh/legate/connect"
)

// A service that others can find and call.
func ExampleService_Listen() {
	ctx := context.Background()
	service, err := connect.NewService(ctx, "api", connect.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = service.Close() }()

	listener, err := service.Listen(ctx, ":8443", connect.ListenOptions{Register: &connect.Registration{}})
	if err != nil {
		log.Print(err)
		return
	}
	server := &http.Server{ReadHeaderTimeout: 10 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, _ := connect.Caller(r)
		fmt.Fprintln(w, "hello,", caller.Service)
	})}
	log.Print(server.Serve(listener))
}

// A caller needs no registration.
func ExampleService_HTTPClient() {
	service, err := connect.NewService(context.Background(), "web", connect.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = service.Close() }()

	response, err := service.HTTPClient().Get("https://api/")
	if err != nil {
		log.Print(err)
		return
	}
	defer func() { _ = response.Body.Close() }()
	fmt.Println(response.Status)
}
