package routing

import (
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"
)

// match is a route's condition. The zero value matches every request.
type match struct {
	literal string // the exact path or the prefix, which a rewrite replaces
	path    textTest
	methods []string
	headers []fieldTest
	query   []fieldTest
}

// textTest matches a path or a value. The nil test matches anything.
type textTest func(string) bool

// A fieldTest fails for a field that is missing, before it is inverted.
type fieldTest struct {
	name   string
	value  textTest
	invert bool
}

func (t *fieldTest) passes(value string, present bool) bool {
	return (present && (t.value == nil || t.value(value))) != t.invert
}

func newMatch(m *api.ServiceRouteHTTPMatch) (match, error) {
	path, err := newTextTest(m.PathExact, m.PathPrefix, "", m.PathRegex)
	if err != nil {
		return match{}, err
	}
	built := match{literal: cmp.Or(m.PathExact, m.PathPrefix), path: path, methods: m.Methods}
	if literal := built.literal; m.CaseInsensitive && literal != "" {
		exact := m.PathExact != ""
		built.path = func(path string) bool {
			return len(path) >= len(literal) && strings.EqualFold(path[:len(literal)], literal) && (!exact || len(path) == len(literal))
		}
	}
	for _, h := range m.Header {
		value, err := newTextTest(h.Exact, h.Prefix, h.Suffix, h.Regex)
		if err != nil {
			return match{}, err
		}
		built.headers = append(built.headers, fieldTest{name: http.CanonicalHeaderKey(h.Name), value: value, invert: h.Invert})
	}
	for _, q := range m.QueryParam {
		value, err := newTextTest(q.Exact, "", "", q.Regex)
		if err != nil {
			return match{}, err
		}
		built.query = append(built.query, fieldTest{name: q.Name, value: value})
	}
	return built, nil
}

// newTextTest uses the first that is set. A regular expression must match the whole text.
func newTextTest(exact, prefix, suffix, regex string) (textTest, error) {
	switch {
	case exact != "":
		return func(text string) bool { return text == exact }, nil
	case prefix != "":
		return func(text string) bool { return strings.HasPrefix(text, prefix) }, nil
	case suffix != "":
		return func(text string) bool { return strings.HasSuffix(text, suffix) }, nil
	case regex == "":
		return nil, nil
	}
	compiled, err := regexp.Compile(regex)
	if err != nil {
		return nil, err
	}
	compiled.Longest()
	return func(text string) bool { return slices.Equal(compiled.FindStringIndex(text), []int{0, len(text)}) }, nil
}

func (m *match) matches(r *http.Request, path string) bool {
	if m.path != nil && !m.path(path) || len(m.methods) > 0 && !slices.Contains(m.methods, r.Method) {
		return false
	}
	for i := range m.headers {
		if test := &m.headers[i]; !test.passes(headerOf(r, test.name)) {
			return false
		}
	}
	for i := range m.query {
		if test := &m.query[i]; !test.passes(queryParameter(r.URL.RawQuery, test.name)) {
			return false
		}
	}
	return true
}

// headerOf returns a header's values as one, and knows HTTP/2's pseudo-headers. name is canonical.
func headerOf(r *http.Request, name string) (value string, present bool) {
	switch name {
	case "Host", ":authority":
		return r.Host, r.Host != ""
	case ":method":
		return r.Method, true
	case ":path":
		return r.RequestURI, true
	}
	values, present := r.Header[name]
	return strings.Join(values, ","), present
}

// queryParameter returns the first value of a name. Unlike url.ParseQuery it drops none that holds a semicolon or a stray %.
func queryParameter(query, name string) (value string, present bool) {
	for pair := range strings.SplitSeq(query, "&") {
		if key, value, _ := strings.Cut(pair, "="); unescaped(key) == name {
			return unescaped(value), true
		}
	}
	return "", false
}

func unescaped(text string) string {
	if plain, err := url.QueryUnescape(text); err == nil {
		return plain
	}
	return text
}
