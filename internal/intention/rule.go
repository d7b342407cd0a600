package intention

import (
	"fmt"
	"strconv"
	"sync"

	"github.com/hashicorp/consul/api"
)

// DefaultReason is the reason of a decision that no intention made.
const DefaultReason = "Default behavior configured by ACLs"

// Rule is one intention, ready to decide. The nil Rule stands for no intention.
type Rule struct {
	Intention *api.Intention
	// permissions are compiled at the first request, which a server never sees.
	permissions func() []permission
}

func newRule(i *api.Intention) *Rule {
	r := &Rule{Intention: i}
	if r.PerRequest() {
		r.permissions = sync.OnceValue(func() (compiled []permission) {
			for _, p := range i.Permissions {
				compiled = append(compiled, newPermission(p))
			}
			return compiled
		})
	}
	return r
}

// PerRequest reports whether the rule has HTTP permissions, and so can decide
// only one request at a time.
func (r *Rule) PerRequest() bool { return r != nil && len(r.Intention.Permissions) > 0 }

// AllowsConnection decides for a caller whose requests nobody will look at. A
// rule with HTTP permissions therefore denies.
func (r *Rule) AllowsConnection(defaultAllow bool) bool {
	if r == nil {
		return defaultAllow
	}
	return !r.PerRequest() && r.Intention.Action == api.IntentionActionAllow
}

// AllowsRequest decides one HTTP request. The first permission that matches
// decides; if none does, the default decides, and not a lower intention.
func (r *Rule) AllowsRequest(request Request, defaultAllow bool) bool {
	if !r.PerRequest() {
		return r.AllowsConnection(defaultAllow)
	}
	request.Path = NormalizePath(request.Path)
	permissions := r.permissions()
	for i := range permissions {
		if allowed, decided := permissions[i].decide(&request); decided {
			return allowed
		}
	}
	return defaultAllow
}

// Reason says, in Consul's words, what decided.
func (r *Rule) Reason() string {
	if r == nil {
		return DefaultReason
	}
	i := r.Intention
	layer, outcome := "L4", "Action: DENY"
	if r.PerRequest() {
		layer, outcome = "L7", fmt.Sprintf("Permissions: %d", len(r.Intention.Permissions))
	} else if i.Action == api.IntentionActionAllow {
		outcome = "Action: ALLOW"
	}
	id := ""
	if i.ID != "" {
		id = "ID: " + i.ID + ", "
	}
	return "Matched " + layer + " intention: default/" + i.SourceName + " => default/" + i.DestinationName +
		" (" + id + "Precedence: " + strconv.Itoa(i.Precedence) + ", " + outcome + ")"
}
