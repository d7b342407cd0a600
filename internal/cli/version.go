package cli

import (
	"context"
	"runtime"

	"github.com/legate-mesh/legate/internal/model"
)

// versionReport has the fields of Consul's, whose Version tools gate features on, and Legate's own.
type versionReport struct {
	Version       string
	Revision      string
	Prerelease    string
	BuildDate     string
	LegateVersion string
	GoVersion     string
}

func versionCommands() []Command {
	return []Command{{
		Name:     "version",
		Synopsis: "Print Legate's version, and that of the Consul API it speaks",
		Example:  "legate version -format=json",
		Setup: func(f *Flags) Action {
			format := f.Format()
			return func(_ context.Context, c *Console, _ []string) error {
				report := buildVersion()
				if format.IsJSON() {
					return c.JSON(report)
				}
				// Scripts take the version from the first line of `consul version`.
				if c.Program == "consul" {
					c.Printf("Consul v%s\nLegate v%s\n", report.Version, report.LegateVersion)
				} else {
					c.Printf("Legate v%s\nConsul API v%s\n", report.LegateVersion, report.Version)
				}
				if report.Revision != "" {
					c.Printf("Revision %s\n", report.Revision)
				}
				return nil
			}
		},
	}}
}

func buildVersion() versionReport {
	build := model.ThisBuild()
	return versionReport{
		Version: model.ConsulVersion, Revision: build.Revision, BuildDate: build.Date,
		LegateVersion: model.Version, GoVersion: runtime.Version(),
	}
}
