package resource

import (
	"maps"
	"net/url"
	"regexp"
	"slices"

	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/intention"
)

// rules returns the intentions as a list of who may do what. That it is never a
// list of denials keeps out, even by default, a certificate that is no service's.
// Without perRequest, it decides whole connections.
func (b *builder) rules(perRequest bool) *rbacv3.RBAC {
	set, service := intention.NewSet(b.Intentions), b.Proxy.MeshName()
	others := set.Find(intention.Wildcard, service)
	named := map[string]*intention.Rule{}
	for _, i := range b.Intentions {
		if rule := set.Find(i.SourceName, service); rule != others {
			named[i.SourceName] = rule
		}
	}

	policies := map[string]*rbacv3.Policy{}
	grant := func(source string, who *rbacv3.Principal, rule *intention.Rule) {
		name, what := "intentions-layer4", anything()
		switch {
		case perRequest && rule.PerRequest():
			name, what = "intentions-layer7:"+source, allowedBy(stepsOf(rule.Intention.Permissions, b.DefaultAllow))
			if ambiguous := ambiguousPaths(rule.Intention.Permissions); what != nil && ambiguous != nil {
				what = allOf([]*rbacv3.Permission{what, not(ambiguous)})
			}
		case !rule.AllowsConnection(b.DefaultAllow):
			what = nil
		}
		if what == nil {
			return
		}
		if policies[name] == nil {
			policies[name] = &rbacv3.Policy{Permissions: []*rbacv3.Permission{what}}
		}
		policies[name].Principals = append(policies[name].Principals, who)
	}
	// Policies have no order, so that of the wildcard must leave out whoever has another.
	rest := []*rbacv3.Principal{b.caller(anySegment)}
	for _, source := range slices.Sorted(maps.Keys(named)) {
		who := b.caller(regexp.QuoteMeta(url.PathEscape(source)))
		grant(source, who, named[source])
		rest = append(rest, &rbacv3.Principal{Identifier: &rbacv3.Principal_NotId{NotId: who}})
	}
	if len(rest) > 1 {
		rest = []*rbacv3.Principal{{Identifier: &rbacv3.Principal_AndIds{AndIds: &rbacv3.Principal_Set{Ids: rest}}}}
	}
	grant(intention.Wildcard, rest[0], others)
	return &rbacv3.RBAC{Action: rbacv3.RBAC_ALLOW, Policies: policies}
}

const anySegment = "[^/]+"

// caller matches the SPIFFE IDs whose service matches a regular expression.
func (b *builder) caller(service string) *rbacv3.Principal {
	id := "^spiffe://" + regexp.QuoteMeta(b.Roots.TrustDomain) + "/ns/default/dc/" + anySegment + "/svc/" + service + "$"
	return &rbacv3.Principal{Identifier: &rbacv3.Principal_Authenticated_{
		Authenticated: &rbacv3.Principal_Authenticated{PrincipalName: text{regex: id}.matcher()},
	}}
}

// step is one permission of an intention. The first that matches a request decides it.
type step struct {
	match *rbacv3.Permission
	allow bool
}

func stepsOf(permissions []*api.IntentionPermission, defaultAllow bool) []step {
	var steps []step
	for _, p := range permissions {
		// Envoy is not set up to check a JWT, so no request meets such a requirement.
		steps = append(steps, step{requestMatch(p.HTTP), p.Action == api.IntentionActionAllow && p.JWT == nil})
	}
	return append(steps, step{anything(), defaultAllow})
}

// allowedBy matches the requests that steps allow, or is nil for none. Halving
// keeps a long list both small and within the nesting that Envoy can parse.
func allowedBy(steps []step) *rbacv3.Permission {
	if len(steps) == 1 {
		if steps[0].allow {
			return steps[0].match
		}
		return nil
	}
	early, late := steps[:len(steps)/2], allowedBy(steps[len(steps)/2:])
	if late == nil {
		return allowedBy(early)
	}
	var conditions []*rbacv3.Permission
	for _, s := range early {
		if !s.allow {
			conditions = append(conditions, not(s.match))
		}
	}
	late = allOf(append(conditions, late))
	if first := allowedBy(early); first != nil {
		return oneOf([]*rbacv3.Permission{first, late})
	}
	return late
}

func requestMatch(match *api.IntentionHTTPPermission) *rbacv3.Permission {
	if match == nil {
		return anything()
	}
	var tests []*rbacv3.Permission
	if path := (text{exact: match.PathExact, prefix: match.PathPrefix, regex: match.PathRegex}); path != (text{}) {
		tests = append(tests, pathPermission(path))
	}
	for _, h := range match.Header {
		value := text{exact: h.Exact, prefix: h.Prefix, suffix: h.Suffix, contains: h.Contains, regex: h.Regex, ignoreCase: h.IgnoreCase}
		header := headerMatcher(h.Name, value, h.Invert)
		// Leaving a header out must not dodge "deny unless it equals".
		header.TreatMissingHeaderAsEmpty = header.GetStringMatch() != nil
		tests = append(tests, &rbacv3.Permission{Rule: &rbacv3.Permission_Header{Header: header}})
	}
	if len(match.Methods) > 0 {
		tests = append(tests, &rbacv3.Permission{Rule: &rbacv3.Permission_Header{Header: methodMatcher(match.Methods)}})
	}
	return allOf(tests)
}

func pathPermission(path text) *rbacv3.Permission {
	return &rbacv3.Permission{Rule: &rbacv3.Permission_UrlPath{
		UrlPath: &matcherv3.PathMatcher{Rule: &matcherv3.PathMatcher_Path{Path: path.matcher()}},
	}}
}

func not(rule *rbacv3.Permission) *rbacv3.Permission {
	return &rbacv3.Permission{Rule: &rbacv3.Permission_NotRule{NotRule: rule}}
}

func anything() *rbacv3.Permission {
	return &rbacv3.Permission{Rule: &rbacv3.Permission_Any{Any: true}}
}

func allOf(rules []*rbacv3.Permission) *rbacv3.Permission {
	switch len(rules) {
	case 0:
		return anything()
	case 1:
		return rules[0]
	}
	return &rbacv3.Permission{Rule: &rbacv3.Permission_AndRules{AndRules: &rbacv3.Permission_Set{Rules: rules}}}
}

func oneOf(rules []*rbacv3.Permission) *rbacv3.Permission {
	return &rbacv3.Permission{Rule: &rbacv3.Permission_OrRules{OrRules: &rbacv3.Permission_Set{Rules: rules}}}
}
