package intention

import (
	"path"
	"strconv"
	"strings"
)

// NormalizePath returns the one spelling of a request's path that permissions
// are matched against: no query, no needless escapes, no dot segments, and no
// backslashes or repeated slashes. Otherwise //admin or /%61dmin would slip
// past a rule on /admin.
func NormalizePath(raw string) string {
	if end := strings.IndexAny(raw, "?#"); end >= 0 {
		raw = raw[:end]
	}
	if strings.ContainsAny(raw, `%\`) {
		raw = unescapeUnreserved(strings.ReplaceAll(raw, `\`, "/"))
	}
	if !strings.HasPrefix(raw, "/") {
		raw = "/" + raw
	}
	clean := path.Clean(raw)
	if clean != "/" && (strings.HasSuffix(raw, "/") || strings.HasSuffix(raw, "/.") || strings.HasSuffix(raw, "/..")) {
		clean += "/"
	}
	return clean
}

// unescapeUnreserved follows RFC 3986, section 6.2.2. A stray percent sign is
// escaped, so that it cannot form a new escape with what follows it.
func unescapeUnreserved(raw string) string {
	var out strings.Builder
	for i := 0; i < len(raw); i++ {
		if raw[i] != '%' {
			out.WriteByte(raw[i])
			continue
		}
		digits := raw[i+1 : min(i+3, len(raw))]
		code, err := strconv.ParseUint(digits, 16, 8)
		switch {
		case err != nil || len(digits) < 2:
			out.WriteString("%25")
			continue
		case isUnreserved(byte(code)):
			out.WriteByte(byte(code))
		default:
			out.WriteString("%" + strings.ToUpper(digits))
		}
		i += 2
	}
	return out.String()
}

func isUnreserved(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || strings.IndexByte("-._~", c) >= 0
}
