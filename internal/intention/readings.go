package intention

import (
	"regexp"
	"strings"
)

// escapedSlashes are slashes to a server that decodes a path before it routes it.
var escapedSlashes = strings.NewReplacer("%2F", "/", "%5C", "/")

// parameters are what a servlet container takes out of each segment, so that to it /x/..;/admin is /admin.
var parameters = regexp.MustCompile(`;[^/]*`)

// AllowsEveryReading is AllowsRequest for a request that goes on to an
// application. Servers differ on what some requests ask for, so each way to
// read one must be allowed.
func (r *Rule) AllowsEveryReading(request Request, defaultAllow bool) bool {
	request.readsEachLine = true
	allows := func(path string) bool {
		asSent, inUpperCase := request, request
		asSent.Path, inUpperCase.Path, inUpperCase.Method = path, path, strings.ToUpper(request.Method)
		return r.AllowsRequest(asSent, defaultAllow) && (inUpperCase.Method == asSent.Method || r.AllowsRequest(inUpperCase, defaultAllow))
	}
	if !allows(request.Path) {
		return false
	}
	if !strings.ContainsAny(request.Path, "%;") {
		return true
	}
	path := NormalizePath(request.Path)
	decoded, bare := escapedSlashes.Replace(path), parameters.ReplaceAllString(path, "")
	return allows(decoded) && allows(bare) && allows(escapedSlashes.Replace(bare)) && allows(parameters.ReplaceAllString(decoded, ""))
}
