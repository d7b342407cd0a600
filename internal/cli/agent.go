package cli

import (
	"context"

	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/daemon"
	"github.com/legate-mesh/legate/internal/gc"
	"github.com/legate-mesh/legate/internal/tlsconf"
)

func agentCommands() []Command {
	return []Command{{
		Name:     "agent",
		Synopsis: "Run a server or a client agent",
		Help: "Files apply in the order given, then flags, then -hcl; a later value wins and lists join.\n\n" +
			"SIGHUP reloads the files. SIGINT and SIGTERM stop the agent; a client leaves its cluster first.",
		Example: "# One server in memory, to try things out\nlegate agent -dev\n" +
			"# A durable server\nlegate agent -server -bootstrap-expect=1 -data-dir=/var/lib/legate",
		Setup: setUpAgent,
	}, {
		Name:     "validate",
		Synopsis: "Check configuration files without starting an agent",
		Args:     "FILE_OR_DIRECTORY...",
		Help: "Reads the files exactly as the agent does, so give it all of them, and any of the agent's flags " +
			"that they rely on, such as -data-dir or -dev.",
		Example: "legate validate /etc/legate.d\nlegate validate -dev web.hcl",
		Setup:   setUpValidate,
	}}
}

func setUpAgent(f *Flags) Action {
	var sources config.Sources
	sources.DeclareFlags(f.FlagSet)
	return func(ctx context.Context, c *Console, _ []string) error {
		product := "Legate"
		if c.Program == "consul" {
			product = "Consul"
		}
		defer gc.Pace()()
		return daemon.Run(ctx, daemon.Options{Sources: sources, Out: c.Out, Product: product})
	}
}

func setUpValidate(f *Flags) Action {
	var sources config.Sources
	sources.DeclareFlags(f.FlagSet)
	quiet := f.Bool("quiet", false, "Print nothing if the configuration is valid.")
	return func(_ context.Context, c *Console, paths []string) error {
		sources.Paths = append(sources.Paths, paths...)
		cfg, err := config.Load(sources)
		if err != nil {
			return Failf(1, "Config validation failed: %v", err)
		}
		if *quiet {
			return nil
		}
		for _, warning := range cfg.Warnings {
			c.Warnf("Warning: %s", warning)
		}
		// Files are often validated before, or on another machine than, their certificates are installed.
		if _, err := tlsconf.New(cfg.TLS); err != nil {
			c.Warnf("Warning: an agent would not start on this machine as it is now: %v", err)
		}
		c.Println("Configuration is valid!")
		return nil
	}
}
