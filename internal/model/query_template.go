package model

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	prefixTemplate = "name_prefix_match"
	// A template is compiled and filled in for each lookup, so both are kept small.
	maxTemplateRegexp = 1 << 10
	maxRenderedQuery  = MaxRequestBody
)

// Render returns the query as it runs under a name. That is q itself unless it
// is a template, whose ${...} placeholders are filled in.
func (q *PreparedQuery) Render(name string) (*PreparedQuery, error) {
	if !q.IsTemplate() {
		return q, nil
	}
	if q.Template.Type != prefixTemplate {
		return nil, fmt.Errorf("Bad Template.Type %.40q: the only one is %q", q.Template.Type, prefixTemplate)
	}
	if len(q.Template.Regexp) > maxTemplateRegexp {
		return nil, fmt.Errorf("Template.Regexp is longer than %d bytes", maxTemplateRegexp)
	}
	pattern, err := regexp.Compile(q.Template.Regexp)
	if err != nil {
		return nil, fmt.Errorf("Template.Regexp: %w", err)
	}
	f := filler{name: name, prefix: q.Name, matches: pattern.FindStringSubmatch(name)}
	rendered := *q
	s := &rendered.Service
	s.Service, s.Near = f.text(s.Service), f.text(s.Near)
	s.Tags, s.IgnoreCheckIDs = f.list(s.Tags), f.list(s.IgnoreCheckIDs)
	s.NodeMeta, s.ServiceMeta = f.values(s.NodeMeta), f.values(s.ServiceMeta)
	s.Failover.Datacenters = f.list(s.Failover.Datacenters)
	if q.Template.RemoveEmptyTags {
		s.Tags = slices.DeleteFunc(s.Tags, func(tag string) bool { return tag == "" })
	}
	return &rendered, f.err
}

// filler replaces placeholders, and keeps the first error that it meets.
type filler struct {
	name, prefix string
	matches      []string

	written int
	err     error
}

// placeholder also matches the escape $${, and a placeholder that is never closed.
var (
	placeholder = regexp.MustCompile(`\$\$\{|\$\{[^}]*\}?`)
	matchCall   = regexp.MustCompile(`^match\s*\(\s*(\d{1,4})\s*\)$`)
)

func (f *filler) text(text string) string {
	return placeholder.ReplaceAllStringFunc(text, func(found string) string {
		if f.err != nil {
			return ""
		}
		value, known := f.valueOf(found)
		if f.written += len(value); f.written > maxRenderedQuery {
			f.err = fmt.Errorf("the template grows past %d bytes for this name", maxRenderedQuery)
		} else if !known {
			f.err = fmt.Errorf("%.80q is not a placeholder: use ${name.full}, ${name.prefix}, ${name.suffix}, ${match(N)} or ${agent.segment}", found)
		}
		return value
	})
}

func (f *filler) valueOf(found string) (value string, known bool) {
	if found == "$${" {
		return "${", true
	}
	inside, closed := strings.CutSuffix(found[len("${"):], "}")
	switch inside = strings.TrimSpace(inside); inside {
	case "name.full":
		return f.name, closed
	case "name.prefix":
		return f.prefix, closed
	case "name.suffix":
		return f.name[min(len(f.prefix), len(f.name)):], closed
	case "agent.segment": // there is only the default segment
		return "", closed
	}
	call := matchCall.FindStringSubmatch(inside)
	if call == nil {
		return "", false
	}
	if n, _ := strconv.Atoi(call[1]); n < len(f.matches) {
		value = f.matches[n]
	}
	return value, closed
}

func (f *filler) list(texts []string) []string {
	texts = slices.Clone(texts)
	for i := range texts {
		texts[i] = f.text(texts[i])
	}
	return texts
}

func (f *filler) values(pairs map[string]string) map[string]string {
	if pairs == nil {
		return nil
	}
	filled := make(map[string]string, len(pairs))
	for key, value := range pairs {
		filled[key] = f.text(value)
	}
	return filled
}
