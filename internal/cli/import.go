package cli

import (
	"context"
	"strconv"
	"time"

	"github.com/legate-mesh/legate/internal/apiclient"
	"github.com/legate-mesh/legate/internal/migrate"
)

func importCommands() []Command {
	return []Command{{
		Name:     "import",
		Synopsis: "Copy a running Consul cluster into this one",
		Help: "Copies keys, policies, roles, tokens with their secrets, auth methods, binding rules, " +
			"intentions, config entries, prepared queries and external services, and then compares both sides. " +
			"It only reads the source, and is safe to run again.\n\n" +
			"The exit status is 0 only if everything is equal. The environment's address, token and TLS " +
			"settings apply to the destination alone.",
		Example: "legate import -from consul.internal:8500 -from-token-file consul.token -dry-run",
		Setup: func(f *Flags) Action {
			var from apiclient.Settings
			var options migrate.Options
			f.StringVar(&from.Address, "from", "", "The `address` of a Consul agent: HOST:PORT or a URL. Required.")
			f.StringVar(&from.Token, "from-token", "", "A management `token` of the source.")
			f.StringVar(&from.TokenFile, "from-token-file", "", "A `file` that holds that token.")
			f.StringVar(&from.CAFile, "from-ca-file", "", "The CA `file` that verifies the source's HTTPS.")
			f.StringVar(&from.CertFile, "from-client-cert", "", "A client certificate `file` for the source.")
			f.StringVar(&from.KeyFile, "from-client-key", "", "That certificate's key `file`.")
			f.StringVar(&from.ServerName, "from-tls-server-name", "", "The `name` in the source's certificate.")
			f.BoolVar(&options.DryRun, "dry-run", false, "Change nothing, and show what would be copied.")
			f.BoolVar(&options.Force, "force", false, "Overwrite what differs at the destination.")
			format, to := f.Format(), f.Agent()
			return func(ctx context.Context, c *Console, _ []string) (err error) {
				if from.Address == "" {
					return Usagef("Name the Consul agent to copy from, with -from")
				}
				if options.From, err = apiclient.Resolve(from, func(string) string { return "" }); err != nil {
					return err
				}
				if options.To, err = to.Config(); err != nil {
					return err
				}
				options.Progress = importProgress(c)
				report, err := migrate.Run(ctx, options)
				if err != nil {
					return Failf(1, "The import stopped: %v\nNothing is lost: run it again to go on.", err)
				}
				return printImport(c, format, report, options.DryRun)
			}
		},
	}}
}

// importProgress returns a function that prints a kind's count once a second, and when it is done.
func importProgress(c *Console) func(kind string, done, total int) {
	last := time.Now()
	return func(kind string, done, total int) {
		if done == total || time.Since(last) >= time.Second {
			last = time.Now()
			c.Warnf("%s: %d of %d written", kind, done, total)
		}
	}
}

func printImport(c *Console, format *Format, report migrate.Report, dryRun bool) error {
	header, verdict := []string{"Kind", "Found", "Copied", "Replaced", "Equal", "Not copied"}, "Both sides compare equal."
	if dryRun {
		header[2], header[3], verdict = "To copy", "To replace", "Dry run: nothing was changed."
	}
	var rows [][]string
	for _, t := range report.Tallies {
		row := []string{t.Kind}
		for _, count := range []int{t.Found, t.Copied, t.Replaced, t.Equal, t.NotCopied} {
			row = append(row, strconv.Itoa(count))
		}
		rows = append(rows, row)
	}
	if err := format.Print(c, report, header, rows); err != nil {
		return err
	}
	if !format.IsJSON() {
		c.Println("")
		for _, note := range report.Notes {
			c.Println("Note: " + printable(note))
		}
		for _, p := range report.Problems {
			c.Printf("Not copied: %s %s: %s\n", p.Kind, printable(p.Name), printable(p.Reason))
		}
		if dryRun || len(report.Problems) == 0 {
			c.Println(verdict)
		}
	}
	if len(report.Problems) > 0 {
		return Failf(1, "The import is not complete: %d could not be copied.", len(report.Problems))
	}
	return nil
}
