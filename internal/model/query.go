package model

import (
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"
)

// HiddenQueryToken stands in for a query's token wherever the secret must not go.
const HiddenQueryToken = "<hidden>"

// ErrQueryNotFound is the answer for a name or ID that leads to no query.
var ErrQueryNotFound = NotFound("Query not found")

// PreparedQuery is a stored service lookup. Its name matches in any letter case.
type PreparedQuery struct {
	ID      string
	Name    string
	Session string // if set, the query ends with this session
	Token   string // if set, the query runs with this token's rights instead of its caller's

	Template api.QueryTemplate
	Service  api.ServiceQuery
	DNS      api.QueryDNSOptions
	Indexes
}

// IsTemplate reports whether the query answers for every name that starts with its own.
func (q *PreparedQuery) IsTemplate() bool { return q.Template.Type != "" }

// IsNamed reports whether the query can be found without its ID. Only then do
// query rules govern it: otherwise the ID is its secret.
func (q *PreparedQuery) IsNamed() bool { return q.Name != "" || q.IsTemplate() }

// Hidden returns the query without its token's secret.
func (q *PreparedQuery) Hidden() *PreparedQuery {
	if q.Token == "" {
		return q
	}
	hidden := *q
	hidden.Token = HiddenQueryToken
	return &hidden
}

// TTL returns the lifetime of the query's DNS answers, if it sets one.
func (q *PreparedQuery) TTL() (time.Duration, bool) {
	ttl, err := time.ParseDuration(q.DNS.TTL)
	return ttl, err == nil
}

// Validate checks a query by itself. State checks its name and its session.
func (q *PreparedQuery) Validate() error {
	const bad = "Invalid prepared query: "
	s := &q.Service
	ttl, hasTTL := q.TTL()
	switch {
	case s.Service == "":
		return Invalid(bad + "Must provide a Service name to query: set Service.Service")
	case q.DNS.TTL != "" && (!hasTTL || ttl < 0):
		return Invalid(bad+`Bad DNS TTL %.40q: write a duration such as "10s"`, q.DNS.TTL)
	case s.Failover.NearestN < 0:
		return Invalid(bad+"Bad NearestN '%d', must be >= 0", s.Failover.NearestN)
	case len(s.Failover.Targets) > 0 && (s.Failover.NearestN > 0 || len(s.Failover.Datacenters) > 0):
		return Invalid(bad + "Targets cannot be populated with NearestN or Datacenters")
	case s.SamenessGroup != "" || s.Namespace != "" && s.Namespace != "default" || s.Partition != "" && s.Partition != "default":
		return Invalid(bad + "Legate has no sameness groups, namespaces or partitions: leave them out of Service")
	case q.Session != "" && !IsID(q.Session):
		return Invalid(bad+"Session %.64q is not a UUID", q.Session)
	}
	if err := ValidateName("Name", q.Name); err != nil {
		return err
	}
	if !q.IsTemplate() {
		return ValidateMeta("Service.NodeMeta", s.NodeMeta, true)
	}
	if _, err := q.Render(q.Name); err != nil {
		return Invalid(bad+"%w", err)
	}
	return nil
}

// Admits reports whether the query returns an instance of its service.
func (q *PreparedQuery) Admits(i Instance) bool {
	s := &q.Service
	for _, check := range i.Checks {
		failing := check.Status == Critical || s.OnlyPassing && check.Status != Passing
		if failing && !slices.Contains(s.IgnoreCheckIDs, check.CheckID) {
			return false
		}
	}
	for _, tag := range s.Tags {
		if tag, barred := strings.CutPrefix(tag, "!"); i.Service.HasTag(tag) == barred {
			return false
		}
	}
	for key, want := range s.ServiceMeta {
		if got, ok := i.Service.Meta[key]; !ok || got != want {
			return false
		}
	}
	return i.Node.HasMeta(s.NodeMeta)
}
