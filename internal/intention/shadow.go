package intention

import (
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"
)

// AllowsSome reports whether any request may get past permissions. It is false
// only where that is certain: each allow, and the default, lies under one earlier deny.
func AllowsSome(permissions []*api.IntentionPermission, defaultAllow bool) bool {
	var denies []*api.IntentionHTTPPermission
	reachable := func(match *api.IntentionHTTPPermission) bool {
		return !slices.ContainsFunc(denies, func(deny *api.IntentionHTTPPermission) bool { return covers(deny, match) })
	}
	for _, p := range permissions {
		match := p.HTTP
		if match == nil {
			match = &api.IntentionHTTPPermission{}
		}
		if p.Action != api.IntentionActionAllow {
			denies = append(denies, match)
		} else if reachable(match) {
			return true
		}
	}
	return defaultAllow && reachable(&api.IntentionHTTPPermission{})
}

// covers reports whether wide surely matches each request that narrow does.
func covers(wide, narrow *api.IntentionHTTPPermission) bool {
	methods := len(wide.Methods) == 0 || len(narrow.Methods) > 0 && isSubset(narrow.Methods, wide.Methods)
	return methods && isSubset(wide.Header, narrow.Header) && coversPath(wide, narrow)
}

func coversPath(wide, narrow *api.IntentionHTTPPermission) bool {
	path := newPermission(&api.IntentionPermission{HTTP: wide}).path
	switch {
	case path == nil, wide.PathPrefix == "/", slices.Contains([]string{".*", ".+", "/.*"}, strings.Trim(wide.PathRegex, "^$")):
		return true
	case narrow.PathExact != "":
		return path(narrow.PathExact)
	case narrow.PathPrefix != "":
		return wide.PathPrefix != "" && path(narrow.PathPrefix)
	}
	return narrow.PathRegex != "" && narrow.PathRegex == wide.PathRegex
}

func isSubset[T comparable](part, whole []T) bool {
	return !slices.ContainsFunc(part, func(item T) bool { return !slices.Contains(whole, item) })
}
