package intention

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"
)

// Request is what HTTP permissions look at.
type Request struct {
	Method string
	Host   string
	// Path is as the caller sent it, escapes included. It is matched in the
	// form that NormalizePath gives, which is also the form to pass on.
	Path   string
	Query  string // without its question mark
	Header http.Header
	// MeetsJWT reports whether the request carries a token that meets a
	// requirement. Left nil, none is met.
	MeetsJWT func(*api.IntentionJWTRequirement) bool

	// readsEachLine lets a deny match one line of a repeated header, which may be all that the application reads.
	readsEachLine bool
}

// header returns a header's values as one, the way Envoy matches them.
func (r *Request) header(name string) (value string, present bool) {
	switch name {
	case "Host", ":authority":
		return r.Host, r.Host != ""
	case ":method":
		return r.Method, true
	case ":path":
		if r.Query != "" {
			return r.Path + "?" + r.Query, true
		}
		return r.Path, true
	}
	values, present := r.Header[name]
	return strings.Join(values, ","), present
}

// textTest matches a path or a header's value. The nil test matches anything.
type textTest func(string) bool

type headerTest struct {
	name   string // canonical
	value  textTest
	invert bool
}

type permission struct {
	allow   bool
	methods []string
	path    textTest
	headers []headerTest
	jwt     *api.IntentionJWTRequirement
	// unreadable marks a permission that validation would have refused. It
	// denies all that reaches it, since skipping a deny would let calls through.
	unreadable bool
}

func newPermission(source *api.IntentionPermission) permission {
	if source == nil {
		return permission{unreadable: true}
	}
	p := permission{allow: source.Action == api.IntentionActionAllow, jwt: source.JWT}
	match := source.HTTP
	if match == nil {
		return p
	}
	p.methods = match.Methods
	switch {
	case match.PathExact != "":
		p.path = literal(equal, match.PathExact, false)
	case match.PathPrefix != "":
		p.path = literal(strings.HasPrefix, match.PathPrefix, false)
	case match.PathRegex != "":
		p.path = p.pattern(match.PathRegex)
	}
	for _, h := range match.Header {
		test := headerTest{name: http.CanonicalHeaderKey(h.Name), invert: h.Invert}
		switch {
		case h.Exact != "":
			test.value = literal(equal, h.Exact, h.IgnoreCase)
		case h.Prefix != "":
			test.value = literal(strings.HasPrefix, h.Prefix, h.IgnoreCase)
		case h.Suffix != "":
			test.value = literal(strings.HasSuffix, h.Suffix, h.IgnoreCase)
		case h.Contains != "":
			test.value = literal(strings.Contains, h.Contains, h.IgnoreCase)
		case h.Regex != "":
			test.value = p.pattern(h.Regex)
		}
		p.headers = append(p.headers, test)
	}
	return p
}

func equal(a, b string) bool { return a == b }

func literal(compare func(text, wanted string) bool, wanted string, ignoreCase bool) textTest {
	if ignoreCase {
		wanted = strings.ToLower(wanted)
		return func(text string) bool { return compare(strings.ToLower(text), wanted) }
	}
	return func(text string) bool { return compare(text, wanted) }
}

// pattern matches the whole text, as Envoy's regular expressions do.
func (p *permission) pattern(expression string) textTest {
	compiled, err := regexp.Compile(expression)
	if err != nil {
		p.unreadable = true
		return nil
	}
	compiled.Longest()
	return func(text string) bool {
		span := compiled.FindStringIndex(text)
		return span != nil && span[0] == 0 && span[1] == len(text)
	}
}

func (p *permission) decide(r *Request) (allowed, decided bool) {
	if p.unreadable {
		return false, true
	}
	if !p.matches(r) {
		return false, false
	}
	return p.allow && (p.jwt == nil || r.MeetsJWT != nil && r.MeetsJWT(p.jwt)), true
}

func (p *permission) matches(r *Request) bool {
	if len(p.methods) > 0 && !slices.Contains(p.methods, r.Method) || p.path != nil && !p.path(r.Path) {
		return false
	}
	for _, test := range p.headers {
		// A missing header counts as empty for a test of its value, so that
		// leaving one out cannot dodge "deny unless it equals".
		value, matched := r.header(test.name)
		if test.value != nil {
			matched = test.value(value) || r.readsEachLine && !p.allow && !test.invert && slices.ContainsFunc(r.Header[test.name], test.value)
		}
		if matched == test.invert {
			return false
		}
	}
	return true
}
