package diagnose

import (
	"context"
	"net/http"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/apiclient"
)

// Doctor checks a command's settings, the agent that they lead to, and its cluster.
type Doctor struct {
	Settings apiclient.Settings
	Getenv   func(string) string
	// Idle is how long a request is left silent, to see whether an ingress cuts it. Zero skips that.
	Idle time.Duration
	// MinFreeBytes is the least free space that the data directory should have.
	MinFreeBytes uint64
	// Report hears each finding as it is made.
	Report func(Finding)
}

// visit is one run of a Doctor. Each check leaves what the later ones need.
type visit struct {
	Doctor
	api     *api.Config
	contact *http.Response // the agent's first answer, without its body
	self    *agentSelf     // nil if the token may not read it
	selfErr error
}

// requestTimeout outlasts an agent's wait for a leader.
const requestTimeout = 15 * time.Second

// Run makes every check that it can. It stops early if the agent cannot be reached.
func (d Doctor) Run(ctx context.Context) {
	v := &visit{Doctor: d}
	for _, c := range []struct {
		name  string
		check func(context.Context) []Finding
		vital bool
	}{
		{"settings", v.settings, true}, {"connection", v.connection, true}, {"token", v.token, false},
		{"link", v.link, false}, {"quorum", v.quorum, false}, {"clock", v.clock, false}, {"disk", v.disk, false},
		{"certificates", v.certificates, false}, {"security", v.security, false}, {"ingress", v.ingress, false},
	} {
		checkCtx, cancel := context.WithTimeout(ctx, requestTimeout+d.Idle)
		findings := c.check(checkCtx)
		cancel()
		for _, finding := range findings {
			finding.Name = c.name
			d.Report(finding)
			if c.vital && finding.Status == Failed {
				return
			}
		}
	}
}

// unchecked is the finding of a check whose request failed.
func unchecked(err error) []Finding {
	finding := found(Unknown, "%s", textOf(err)).cure("mend what is listed above, and run this again")
	if apiclient.Status(err) == http.StatusForbidden {
		finding = finding.cure("run this again with -token and a token that has agent:read and operator:read")
	}
	return []Finding{finding}
}

// orElse returns findings, or if there are none that all is well.
func orElse(findings []Finding, format string, args ...any) []Finding {
	if len(findings) == 0 {
		return []Finding{found(OK, format, args...)}
	}
	return findings
}
