// Command legate is the agent, the sidecar proxy and the command line of Legate.
package main

import (
	"context"
	"os"

	"github.com/legate-mesh/legate/internal/cli"
)

func main() {
	console := &cli.Console{In: os.Stdin, Out: os.Stdout, Err: os.Stderr, Getenv: os.Getenv}
	os.Exit(cli.Main(context.Background(), console, os.Args))
}
