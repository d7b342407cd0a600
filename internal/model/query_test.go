package model

import (
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"
)

func TestTemplatePlaceholders(t *testing.T) {
	for text, want := range map[string]string{
		"${name.full}":                  "Geo-db-eu",
		"${name.prefix}|${name.suffix}": "geo-|db-eu",
		"${match(1)}.${ match( 2 ) }":   "db.eu",
		"${match(0)}":                   "Geo-db-eu",
		"a${match(9)}${agent.segment}b": "ab",
		"$${name.full} costs $5":        "${name.full} costs $5",
	} {
		q := &PreparedQuery{
			Name:     "geo-",
			Template: api.QueryTemplate{Type: prefixTemplate, Regexp: `(?i)^geo-(\w+)-(\w+)$`, RemoveEmptyTags: true},
			Service:  api.ServiceQuery{Service: text, Tags: []string{"${match(3)}", text}, NodeMeta: map[string]string{"k": text}},
		}
		got, err := q.Render("Geo-db-eu")
		if err != nil {
			t.Fatal(err)
		}
		if s := got.Service; s.Service != want || !slices.Equal(s.Tags, []string{want}) || s.NodeMeta["k"] != want {
			t.Errorf("%q gave %+v, want %q", text, s, want)
		}
		if q.Service.Tags[1] != text || q.Service.NodeMeta["k"] != text {
			t.Errorf("rendering changed the stored query: %+v", q.Service)
		}
	}
}

func TestANameIsNotItselfATemplate(t *testing.T) {
	q := &PreparedQuery{Template: api.QueryTemplate{Type: prefixTemplate}, Service: api.ServiceQuery{Service: "${name.full}"}}
	if got, err := q.Render("${nope}"); err != nil || got.Service.Service != "${nope}" {
		t.Errorf("got %+v, %v", got, err)
	}
	q.Service.Service = strings.Repeat("${name.full}", 10_000)
	if _, err := q.Render(strings.Repeat("x", 4000)); err == nil {
		t.Error("a template grew without bound")
	}
}

func TestBadQueriesAreRefusedByName(t *testing.T) {
	template := func(q *PreparedQuery) *PreparedQuery { q.Template.Type = prefixTemplate; return q }
	for want, spoil := range map[string]func(*PreparedQuery){
		"Service.Service": func(q *PreparedQuery) { q.Service.Service = "" },
		"DNS TTL":         func(q *PreparedQuery) { q.DNS.TTL = "10" },
		`"-1s"`:           func(q *PreparedQuery) { q.DNS.TTL = "-1s" },
		"NearestN":        func(q *PreparedQuery) { q.Service.Failover.NearestN = -1 },
		"namespaces":      func(q *PreparedQuery) { q.Service.Namespace = "team" },
		"Session":         func(q *PreparedQuery) { q.Session = "x" },
		"NUL":             func(q *PreparedQuery) { q.Name = "a\x00" },
		"Template.Type":   func(q *PreparedQuery) { q.Template.Type = "glob" },
		"Template.Regexp": func(q *PreparedQuery) { template(q).Template.Regexp = "(" },
		"${nope}":         func(q *PreparedQuery) { template(q).Service.Tags = []string{"${nope}"} },
		`"${name.full"`:   func(q *PreparedQuery) { template(q).Service.Near = "${name.full" },
	} {
		q := &PreparedQuery{Service: api.ServiceQuery{Service: "web"}}
		spoil(q)
		if err := q.Validate(); KindOf(err) != KindInvalid || !strings.Contains(err.Error(), want) {
			t.Errorf("want an invalid request about %s, got %v", want, err)
		}
	}
}

func TestWhichInstancesAQueryAdmits(t *testing.T) {
	for name, c := range map[string]struct {
		query  api.ServiceQuery
		status Status
		want   bool
	}{
		"warning":            {status: Warning, want: true},
		"critical":           {status: Critical},
		"only passing":       {query: api.ServiceQuery{OnlyPassing: true}, status: Warning},
		"an ignored check":   {query: api.ServiceQuery{IgnoreCheckIDs: []string{"c"}}, status: Critical, want: true},
		"tags, in any case":  {query: api.ServiceQuery{Tags: []string{"V1", "!v2"}}, status: Passing, want: true},
		"a missing tag":      {query: api.ServiceQuery{Tags: []string{"v1", "v2"}}, status: Passing},
		"a barred tag":       {query: api.ServiceQuery{Tags: []string{"!v1"}}, status: Passing},
		"metadata":           {query: api.ServiceQuery{NodeMeta: map[string]string{"n": "1"}, ServiceMeta: map[string]string{"s": "1"}}, status: Passing, want: true},
		"other node meta":    {query: api.ServiceQuery{NodeMeta: map[string]string{"n": "2"}}, status: Passing},
		"other service meta": {query: api.ServiceQuery{ServiceMeta: map[string]string{"x": ""}}, status: Passing},
	} {
		instance := Instance{
			Node:    &Node{Meta: map[string]string{"n": "1"}},
			Service: &Service{Tags: []string{"v1"}, Meta: map[string]string{"s": "1"}},
			Checks:  []*Check{{CheckID: "c", Status: c.status}},
		}
		if got := (&PreparedQuery{Service: c.query}).Admits(instance); got != c.want {
			t.Errorf("%s: admitted = %v", name, got)
		}
	}
}
