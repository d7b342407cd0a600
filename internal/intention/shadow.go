package intention

import (
	"net/http"
	"slices"

	"github.com/hashicorp/consul/api"
)

// maxSteps bounds the search of one AllowsSome, which header tests can make exponential.
const maxSteps = 100_000

// AllowsSome reports whether any request may get past permissions. It is false
// only where that is certain: the denies before each allow, and before the
// default, together match all that it does.
func AllowsSome(permissions []*api.IntentionPermission, defaultAllow bool) bool {
	s := shadow{stepsLeft: maxSteps}
	for _, p := range permissions {
		match := p.HTTP
		if match == nil {
			match = &api.IntentionHTTPPermission{}
		}
		// No proxy verifies a JWT, so an allow that needs one denies.
		if p.Action != api.IntentionActionAllow || p.JWT != nil {
			s.denies = append(s.denies, denial{methods: match.Methods, path: newPathCover(match), headers: conditionsOf(match.Header)})
		} else if !s.covers(match) {
			return true
		}
	}
	return defaultAllow && !s.covers(&api.IntentionHTTPPermission{})
}

// shadow is what the denies so far keep from the permissions after them.
type shadow struct {
	denies    []denial
	stepsLeft int
}

type denial struct {
	methods []string
	path    pathCover
	headers []condition
}

// covers reports whether each request that allow matches is surely denied. It
// takes one method and one piece of the paths at a time.
func (s *shadow) covers(allow *api.IntentionHTTPPermission) bool {
	methods := allow.Methods
	if len(methods) == 0 {
		methods = []string{""} // one that no deny lists
	}
	for _, paths := range piecesOf(allow) {
		for _, method := range methods {
			var headers [][]condition
			for _, d := range s.denies {
				if s.stepsLeft--; s.stepsLeft < 0 {
					return false
				}
				if (len(d.methods) == 0 || slices.Contains(d.methods, method)) && d.path.covers(paths, allow.PathRegex) {
					headers = append(headers, d.headers)
				}
			}
			if !s.oneHolds(headers, conditionsOf(allow.Header)) {
				return false
			}
		}
	}
	return true
}

// condition is one test of a header, and the outcome that is asked of it.
type condition struct {
	test  api.IntentionHTTPHeaderPermission
	holds bool
}

func conditionsOf(headers []api.IntentionHTTPHeaderPermission) (conditions []condition) {
	for _, h := range headers {
		holds := !h.Invert
		h.Name, h.Invert = http.CanonicalHeaderKey(h.Name), false
		conditions = append(conditions, condition{h, holds})
	}
	return conditions
}

func (c condition) opposite() condition { return condition{c.test, !c.holds} }

// oneHolds reports whether a request that meets given must meet all of one of
// the lists. It takes different tests to be independent, so it can only err towards false.
func (s *shadow) oneHolds(lists [][]condition, given []condition) bool {
	var open *condition
	for _, list := range lists {
		if s.stepsLeft -= len(list) * len(given); s.stepsLeft < 0 {
			return false
		}
		if slices.ContainsFunc(list, func(c condition) bool { return slices.Contains(given, c.opposite()) }) {
			continue
		}
		i := slices.IndexFunc(list, func(c condition) bool { return !slices.Contains(given, c) })
		if i < 0 {
			return true
		}
		open = &list[i]
	}
	given = slices.Clip(given)
	return open != nil && s.oneHolds(lists, append(given, open.opposite())) && s.oneHolds(lists, append(given, *open))
}
