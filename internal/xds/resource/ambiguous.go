package resource

import (
	"fmt"
	"slices"

	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	"github.com/hashicorp/consul/api"
)

const (
	// disputed matches what servers read differently in a normalized path: an escaped slash, or a segment's parameters.
	disputed = `(%2[fF]|%5[cC]|;)`
	twoDots  = `(\.|%2[eE]){2}`
	// maxCounted is well within the 1000 repeats that RE2 counts.
	maxCounted = 256
)

// ambiguousPaths matches the paths of which another reading could change what
// permissions decide, or is nil for none. The built-in proxy decides each
// reading. Envoy sees only one, and so must refuse these.
func ambiguousPaths(permissions []*api.IntentionPermission) *rbacv3.Permission {
	longest := 0
	for _, p := range permissions {
		switch match := p.HTTP; {
		case match == nil:
		case match.PathRegex != "", slices.ContainsFunc(match.Header, func(h api.IntentionHTTPHeaderPermission) bool { return h.Name == ":path" }):
			longest = maxCounted
		case match.PathPrefix != "/":
			longest = max(longest, len(match.PathExact+match.PathPrefix))
		}
	}
	switch {
	case longest == 0:
		return nil
	case longest >= maxCounted:
		return pathPermission(text{regex: ".*" + disputed + ".*"})
	}
	// Further on, the readings start alike, unless one of them climbs back. The 1 is for a segment of one dot.
	return pathPermission(text{regex: fmt.Sprintf(`(.{0,%d}%[2]s|.*%[2]s.*%[3]s|.*%[3]s.*%[2]s).*`, longest+1, disputed, twoDots)})
}
