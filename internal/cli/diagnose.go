package cli

import (
	"cmp"
	"context"
	"net/url"
	"time"

	"github.com/legate-mesh/legate/internal/apiclient"
	"github.com/legate-mesh/legate/internal/diagnose"
)

func diagnoseCommands() []Command {
	return []Command{
		{
			Name:     "explain",
			Synopsis: "Say whether one service can call another, and if not why",
			Args:     "SOURCE DESTINATION",
			Help: "Walks the path of the call, and for the first step that fails prints what mends it. " +
				"The agent probes the ports from its own machine, so ask the source's agent if you can.\n\n" +
				"The exit status is 0 only if the call would work.",
			Example: "legate explain web db",
			Setup:   setUpExplain,
		},
		{
			Name:     "doctor",
			Synopsis: "Check this command's settings, its agent and the cluster",
			Help:     "Each finding comes with its cure. The exit status is 1 if a check failed; a warning leaves it 0.",
			Example:  "legate doctor -http-addr https://legate.example.com",
			Setup:    setUpDoctor,
		},
	}
}

func setUpExplain(f *Flags) Action {
	format, agent := f.Format(), f.Agent()
	return func(ctx context.Context, c *Console, args []string) error {
		config, err := agent.Config()
		if err != nil {
			return err
		}
		query := url.Values{"source": {args[0]}, "destination": {args[1]}}
		explanation, _, err := apiclient.Get[diagnose.Explanation](ctx, config, "/v1/internal/explain", query.Encode())
		if err != nil {
			return Failf(1, "Cannot explain the call: %v", err)
		}
		verdict := "can"
		if !explanation.Works {
			verdict, err = "cannot", Exit(1)
		}
		if format.IsJSON() {
			return cmp.Or(c.JSON(explanation), err)
		}
		for _, step := range explanation.Steps {
			printFinding(c, step)
			if step.Status == diagnose.Failed {
				break
			} else if step.Status == diagnose.Unknown {
				verdict = "may not be able to"
				break
			}
		}
		c.Printf("\n%s %s call %s.\n", printable(args[0]), verdict, printable(args[1]))
		return err
	}
}

func setUpDoctor(f *Flags) Action {
	idle := f.Duration("idle", 12*time.Second, "How long to leave a request idle, to see whether an ingress cuts it. 0 skips that.")
	minFree := f.Uint64("min-free-mib", 1024, "Warn if the data directory's disk has fewer `MiB` free, and fail below a tenth of that.")
	format, agent := f.Format(), f.Agent()
	return func(ctx context.Context, c *Console, _ []string) (err error) {
		var findings []diagnose.Finding
		diagnose.Doctor{
			Settings: agent.Settings, Getenv: c.Getenv, Idle: *idle, MinFreeBytes: *minFree << 20,
			Report: func(finding diagnose.Finding) {
				if findings = append(findings, finding); finding.Status == diagnose.Failed {
					err = Exit(1)
				}
				if !format.IsJSON() {
					printFinding(c, finding)
				}
			},
		}.Run(ctx)
		if format.IsJSON() {
			return cmp.Or(c.JSON(findings), err)
		}
		return err
	}
}

func printFinding(c *Console, f diagnose.Finding) {
	c.Printf("%-8s %-13s %s\n", f.Status, f.Name, printable(f.Detail))
	if f.Cure != "" {
		c.Printf("%-8s %-13s %s\n", "", "fix:", printable(f.Cure))
	}
}
