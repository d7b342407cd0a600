package xdstest

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
)

// Call is what RBAC rules look at.
type Call struct {
	Principal string            // the URI in the caller's certificate
	Path      string            // normalized, and without its query
	Header    map[string]string // in lower case, with :method and :authority
}

// Allows applies rules to a call. It panics at a rule that it does not know.
func Allows(rules *rbacv3.RBAC, call Call) bool {
	matched := false
	for _, policy := range rules.GetPolicies() {
		matched = matched || slices.ContainsFunc(policy.GetPrincipals(), call.is) && slices.ContainsFunc(policy.GetPermissions(), call.does)
	}
	return rules == nil || matched == (rules.GetAction() == rbacv3.RBAC_ALLOW)
}

func (c Call) is(principal *rbacv3.Principal) bool {
	switch id := principal.GetIdentifier().(type) {
	case *rbacv3.Principal_Authenticated_:
		return matches(id.Authenticated.GetPrincipalName(), c.Principal)
	case *rbacv3.Principal_NotId:
		return !c.is(id.NotId)
	case *rbacv3.Principal_AndIds:
		return !slices.ContainsFunc(id.AndIds.GetIds(), func(p *rbacv3.Principal) bool { return !c.is(p) })
	}
	panic(fmt.Sprint("unknown principal: ", principal))
}

func (c Call) does(permission *rbacv3.Permission) bool {
	switch rule := permission.GetRule().(type) {
	case *rbacv3.Permission_Any:
		return rule.Any
	case *rbacv3.Permission_NotRule:
		return !c.does(rule.NotRule)
	case *rbacv3.Permission_OrRules:
		return slices.ContainsFunc(rule.OrRules.GetRules(), c.does)
	case *rbacv3.Permission_AndRules:
		return !slices.ContainsFunc(rule.AndRules.GetRules(), func(p *rbacv3.Permission) bool { return !c.does(p) })
	case *rbacv3.Permission_UrlPath:
		return matches(rule.UrlPath.GetPath(), c.Path)
	case *rbacv3.Permission_Header:
		return c.has(rule.Header)
	}
	panic(fmt.Sprint("unknown permission: ", permission))
}

func (c Call) has(header *routev3.HeaderMatcher) bool {
	value, present := c.Header[header.GetName()]
	present = present || header.GetTreatMissingHeaderAsEmpty()
	if test := header.GetStringMatch(); test != nil {
		// A test of a missing header fails, inverted or not.
		return present && matches(test, value) != header.GetInvertMatch()
	}
	return (present == header.GetPresentMatch()) != header.GetInvertMatch()
}

func matches(matcher *matcherv3.StringMatcher, text string) bool {
	fold := func(s string) string { return s }
	if matcher.GetIgnoreCase() {
		fold = strings.ToLower
	}
	switch pattern := matcher.GetMatchPattern().(type) {
	case *matcherv3.StringMatcher_Exact:
		return fold(text) == fold(pattern.Exact)
	case *matcherv3.StringMatcher_Prefix:
		return strings.HasPrefix(fold(text), fold(pattern.Prefix))
	case *matcherv3.StringMatcher_Suffix:
		return strings.HasSuffix(fold(text), fold(pattern.Suffix))
	case *matcherv3.StringMatcher_Contains:
		return strings.Contains(fold(text), fold(pattern.Contains))
	case *matcherv3.StringMatcher_SafeRegex:
		return regexp.MustCompile(`^(?:` + pattern.SafeRegex.GetRegex() + `)$`).MatchString(text)
	}
	panic(fmt.Sprint("unknown matcher: ", matcher))
}
