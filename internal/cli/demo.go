package cli

import (
	"context"
	"os"
	"strings"

	"github.com/legate-mesh/legate/internal/demo"
	"github.com/legate-mesh/legate/internal/interrupt"
)

func demoCommands() []Command {
	return []Command{{
		Name:     "demo",
		Synopsis: "Run a small mesh and show a call, a deny and an allow",
		Help: `Starts an agent, two services and their sidecars on free ports of loopback, and keeps nothing on disk.
			It then stays up and prints commands to try.`,
		Example: "legate demo",
		Setup: func(f *Flags) Action {
			once := f.Bool("once", false, "Exit after the last step, with status 0 only if each did what it shows.")
			return func(ctx context.Context, c *Console, _ []string) error {
				ctx, stop := interrupt.Context(ctx)
				defer stop()
				program := os.Args[0]
				if strings.Contains(program, "go-build") {
					program = "go run ./cmd/legate" // its own binary is a temporary file
				}
				return demo.Run(ctx, demo.Options{Out: c.Out, Log: c.Err, Once: *once, Program: program})
			}
		},
	}}
}
