package entry

import (
	"cmp"
	"fmt"
	"maps"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"
	"golang.org/x/net/http/httpguts"
)

// What routers, intentions and gateways say about HTTP requests.

var httpMethods = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "CONNECT", "OPTIONS", "TRACE"}

const maxRegexLength = 4 << 10

// checkRegex only parses, which finds every error: compiling would expand counted repeats.
func checkRegex(field, expression string) error {
	if len(expression) > maxRegexLength {
		return fmt.Errorf("%s is longer than the limit of %d bytes", field, maxRegexLength)
	}
	if _, err := syntax.Parse(expression, syntax.Perl); err != nil {
		return fmt.Errorf("%s is not an RE2 expression: %w", field, err)
	}
	return nil
}

func checkRooted(field, path string) error {
	return refuse(path != "" && path[0] != '/', field+" must start with '/'")
}

func checkPathMatch(exact, prefix, regex string) error {
	return cmp.Or(
		refuse(count(exact != "", prefix != "", regex != "") > 1, "PathExact, PathPrefix and PathRegex exclude each other: keep one"),
		checkRooted("PathExact", exact),
		checkRooted("PathPrefix", prefix),
		checkRegex("PathRegex", regex),
	)
}

func prepareMethods(methods []string) error {
	listed := seen[string]{}
	for i := range methods {
		if methods[i] = strings.ToUpper(methods[i]); listed.again(methods[i]) {
			return fmt.Errorf("Methods contains %.80q more than once", methods[i])
		}
	}
	return allOf("Methods", methods, httpMethods...)
}

// checkMatchedHeader also accepts HTTP/2's pseudo-headers, such as :authority.
func checkMatchedHeader(name string) error {
	return cmp.Or(required("Name", name), checkHeaderName("Name", strings.TrimPrefix(name, ":")))
}

func checkHeaderName(field, name string) error {
	if !httpguts.ValidHeaderFieldName(name) {
		return fmt.Errorf("%s: %.80q is not the name of an HTTP header", field, name)
	}
	return nil
}

func checkHeaderValues(field string, headers map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		if err := checkHeaderName(field, name); err != nil {
			return err
		}
		if !httpguts.ValidHeaderFieldValue(headers[name]) {
			return fmt.Errorf("%s: the value for %.80q holds a line break or another control character", field, name)
		}
	}
	return nil
}

func checkHeaderChanges(changes *api.HTTPHeaderModifiers) error {
	for _, name := range changes.Remove {
		if err := checkHeaderName("Remove", name); err != nil {
			return err
		}
	}
	return cmp.Or(checkHeaderValues("Add", changes.Add), checkHeaderValues("Set", changes.Set))
}

func checkBothHeaderChanges(request, response *api.HTTPHeaderModifiers) error {
	return cmp.Or(optional("RequestHeaders", request, checkHeaderChanges), optional("ResponseHeaders", response, checkHeaderChanges))
}

func checkRetries(conditions []string, statuses []uint32) error {
	for i, status := range statuses {
		if status < 100 || status > 599 {
			return fmt.Errorf("RetryOnStatusCodes[%d] is %d, which is not an HTTP status", i, status)
		}
	}
	return allOf("RetryOn", conditions, "5xx", "gateway-error", "reset", "connect-failure", "envoy-ratelimited", "retriable-4xx",
		"refused-stream", "cancelled", "deadline-exceeded", "internal", "resource-exhausted", "unavailable")
}

func prepareProtocol(protocol *string) error {
	*protocol = strings.ToLower(*protocol)
	return oneOf("Protocol", *protocol, "tcp", "http", "http2", "grpc")
}
