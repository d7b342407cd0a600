package resource

import (
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"github.com/hashicorp/consul/api"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/legate-mesh/legate/internal/envoyconf"
)

// text is a test of a string, of which at most one kind is set.
type text struct {
	exact, prefix, suffix, contains, regex string
	ignoreCase                             bool
}

// matcher returns nil if no kind is set.
func (t text) matcher() *matcherv3.StringMatcher {
	m := &matcherv3.StringMatcher{IgnoreCase: t.ignoreCase}
	switch {
	case t.exact != "":
		m.MatchPattern = &matcherv3.StringMatcher_Exact{Exact: t.exact}
	case t.prefix != "":
		m.MatchPattern = &matcherv3.StringMatcher_Prefix{Prefix: t.prefix}
	case t.suffix != "":
		m.MatchPattern = &matcherv3.StringMatcher_Suffix{Suffix: t.suffix}
	case t.contains != "":
		m.MatchPattern = &matcherv3.StringMatcher_Contains{Contains: t.contains}
	case t.regex != "":
		m.MatchPattern = &matcherv3.StringMatcher_SafeRegex{SafeRegex: &matcherv3.RegexMatcher{Regex: t.regex}}
	default:
		return nil
	}
	return m
}

func isHost(header string) bool { return strings.EqualFold(header, "host") }

// headerMatcher tests a header's value or, with no test, that it is there.
func headerMatcher(name string, value text, invert bool) *routev3.HeaderMatcher {
	if isHost(name) {
		name = ":authority"
	}
	m := &routev3.HeaderMatcher{
		Name: strings.ToLower(name), InvertMatch: invert,
		HeaderMatchSpecifier: &routev3.HeaderMatcher_PresentMatch{PresentMatch: true},
	}
	if matcher := value.matcher(); matcher != nil {
		m.HeaderMatchSpecifier = &routev3.HeaderMatcher_StringMatch{StringMatch: matcher}
	}
	return m
}

func methodMatcher(methods []string) *routev3.HeaderMatcher {
	return headerMatcher(":method", text{regex: strings.Join(methods, "|")}, false)
}

// routeMatch translates a router's match. With none, every request matches.
func routeMatch(definition *api.ServiceRouteMatch) *routev3.RouteMatch {
	match := envoyconf.PathPrefix("/")
	if definition == nil || definition.HTTP == nil {
		return match
	}
	http := definition.HTTP
	switch {
	case http.PathExact != "":
		match = envoyconf.Path(http.PathExact)
	case http.PathPrefix != "":
		match = envoyconf.PathPrefix(http.PathPrefix)
	case http.PathRegex != "":
		expression := http.PathRegex
		if http.CaseInsensitive {
			expression = "(?i)" + expression // case_sensitive does not reach a regex
		}
		match.PathSpecifier = &routev3.RouteMatch_SafeRegex{SafeRegex: &matcherv3.RegexMatcher{Regex: expression}}
	}
	if http.CaseInsensitive {
		match.CaseSensitive = wrapperspb.Bool(false)
	}
	for _, h := range http.Header {
		header := headerMatcher(h.Name, text{exact: h.Exact, prefix: h.Prefix, suffix: h.Suffix, regex: h.Regex}, h.Invert)
		// Otherwise "is not X" would miss the requests that lack the header.
		header.TreatMissingHeaderAsEmpty = h.Invert && !h.Present
		match.Headers = append(match.Headers, header)
	}
	if len(http.Methods) > 0 {
		match.Headers = append(match.Headers, methodMatcher(http.Methods))
	}
	for _, q := range http.QueryParam {
		parameter := &routev3.QueryParameterMatcher{Name: q.Name, QueryParameterMatchSpecifier: &routev3.QueryParameterMatcher_PresentMatch{PresentMatch: true}}
		if matcher := (text{exact: q.Exact, regex: q.Regex}).matcher(); matcher != nil {
			parameter.QueryParameterMatchSpecifier = &routev3.QueryParameterMatcher_StringMatch{StringMatch: matcher}
		}
		match.QueryParameters = append(match.QueryParameters, parameter)
	}
	return match
}
