// Package diagnose finds out why something does not work, and what would mend
// it: a call between two services, or an agent and the way to it. It uses only
// the public API with its caller's token, so it shows nothing that the token may not read.
package diagnose

import (
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/consul/api"
)

// Status is how a check came out.
type Status string

// The statuses.
const (
	OK      Status = "ok"
	Warning Status = "warning" // it works, but not wholly or not safely
	Failed  Status = "failed"
	Unknown Status = "unknown" // it could not be checked
)

// Finding is what one check found.
type Finding struct {
	Name   string
	Status Status
	Detail string
	Cure   string `json:",omitempty"`
}

func found(status Status, format string, args ...any) Finding {
	return Finding{Status: status, Detail: fmt.Sprintf(format, args...)}
}

func (f Finding) cure(format string, args ...any) Finding {
	f.Cure = fmt.Sprintf(format, args...)
	return f
}

func (f Finding) passed() bool { return f.Status == OK || f.Status == Warning }

// textOf returns an agent's own words for err, if it has any.
func textOf(err error) string {
	if answer, ok := errors.AsType[api.StatusError](err); ok {
		return fmt.Sprintf("%.300s", strings.Join(strings.Fields(answer.Body), " "))
	}
	return err.Error()
}

// word returns text as one word of a shell's command.
func word(text string) string {
	special := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("-_.:/=", r)
	}
	if text != "" && !strings.ContainsFunc(text, special) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// count returns "1 thing" or "n things".
func count(n int, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}
