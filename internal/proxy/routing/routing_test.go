package routing

import (
	"encoding/json"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"
	"pgregory.net/rapid"

	"github.com/legate-mesh/legate/internal/balance"
	"github.com/legate-mesh/legate/internal/chain"
)

func decode[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	if err := json.Unmarshal([]byte(text), value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestMatch(t *testing.T) {
	r := httptest.NewRequest(http.MethodPut, "/Users/7?a=1&b=x%20y&a=2&c=d;e&flag", nil)
	r.Header["X-Tags"] = []string{"red", "big"}
	for condition, want := range map[string]bool{
		`{}`:                      true,
		`{"PathPrefix":"/users"}`: false,
		`{"PathPrefix":"/users","CaseInsensitive":true}`: true,
		`{"PathExact":"/users","CaseInsensitive":true}`:  false,
		`{"PathRegex":"/Users|/Users/\\d"}`:              true,
		`{"PathRegex":"Users/\\d"}`:                      false,
		`{"Methods":["GET","PUT"]}`:                      true,
		`{"PathPrefix":"/","Methods":["GET"]}`:           false,
		`{"Header":[{"Name":"x-tags","Exact":"red,big"},{"Name":"X-TAGS","Prefix":"red"},{"Name":"x-tags","Suffix":"big"}]}`: true,
		`{"Header":[{"Name":"x-tags","Regex":"red"}]}`:                                                          false,
		`{"Header":[{"Name":"x-none","Regex":".*"}]}`:                                                           false,
		`{"Header":[{"Name":"x-none","Exact":"a","Invert":true}]}`:                                              true,
		`{"Header":[{"Name":"x-tags","Present":true,"Invert":true}]}`:                                           false,
		`{"Header":[{"Name":"host","Exact":"example.com"},{"Name":":method","Exact":"PUT"}]}`:                   true,
		`{"QueryParam":[{"Name":"b","Exact":"x y"},{"Name":"c","Regex":"d.e"},{"Name":"flag","Present":true}]}`: true,
		`{"QueryParam":[{"Name":"a","Exact":"2"}]}`:                                                             false,
	} {
		m, err := newMatch(decode[api.ServiceRouteHTTPMatch](t, condition))
		if got := m.matches(r, r.URL.Path); err != nil || got != want {
			t.Errorf("%s: %v, %v", condition, got, err)
		}
	}
}

func TestSplitsAreCloseToTheirWeightsFromTheStart(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		weight, requests := rapid.IntRange(0, 100).Draw(t, "weight"), rapid.IntRange(1, 300).Draw(t, "requests")
		route := &Route{splits: []*Split{{upTo: float64(weight)}, {upTo: 100}}}
		route.turn.Store(rapid.Uint32().Draw(t, "turn"))
		first := 0
		for range requests {
			if route.Split() == route.splits[0] {
				first++
			}
		}
		if off := math.Abs(float64(first) - float64(weight*requests)/100); off > 4 || weight%100 == 0 && off > 0 {
			t.Fatalf("the first split got %d", first)
		}
	})
}

func TestRetryConditions(t *testing.T) {
	failures := map[string]func(Retry) bool{
		"unreachable": Retry.OnUnreachable, "reset": Retry.OnReset,
		"grpc14": func(r Retry) bool {
			return r.OnAnswer(&http.Response{StatusCode: http.StatusOK, Header: http.Header{"Grpc-Status": {"14"}}})
		},
	}
	for name, status := range map[string]int{"200": 200, "409": 409, "500": 500, "503": 503} {
		failures[name] = func(r Retry) bool { return r.OnAnswer(&http.Response{StatusCode: status}) }
	}
	for destination, want := range map[string]string{
		`{"NumRetries":3}`:                            "",
		`{"RetryOnConnectFailure":true}`:              "unreachable",
		`{"RetryOnStatusCodes":[500]}`:                "500",
		`{"RetryOn":["5xx"]}`:                         "unreachable reset 500 503",
		`{"RetryOn":["gateway-error"]}`:               "unreachable reset 503",
		`{"RetryOn":["reset"]}`:                       "unreachable reset",
		`{"RetryOn":["retriable-4xx","unavailable"]}`: "409 grpc14",
	} {
		retry := retryOf(decode[api.ServiceRouteDestination](t, destination))
		for name, retried := range failures {
			if got := retry.Times > 0 && retried(retry); got != strings.Contains(want, name) {
				t.Errorf("%s after %s: retried = %v", destination, name, got)
			}
		}
	}
}

func TestHashPolicies(t *testing.T) {
	resolver := &Resolver{choice: balance.Choice{Policy: balance.Hashed}, hashes: []api.HashPolicy{
		{Field: "cookie", FieldValue: "seat", CookieConfig: &api.CookieConfig{TTL: time.Hour}, Terminal: true}, {SourceIP: true},
	}}
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	first, cookies := resolver.ForRequest(r)
	if len(cookies) != 1 || cookies[0].MaxAge != 3600 {
		t.Fatalf("a new caller gets the cookies %v", cookies)
	}
	r.AddCookie(cookies[0])
	r.RemoteAddr = "192.0.2.99:1"
	if again, cookies := resolver.ForRequest(r); again != first || cookies != nil {
		t.Errorf("with its cookie, from elsewhere: %v and %v, want %v", again, cookies, first)
	}
	from := func(host byte, port int) balance.Choice {
		return resolver.ForConnection(&net.TCPAddr{IP: net.IPv4(192, 0, 2, host), Port: port})
	}
	if from(1, 1) != from(1, 2) || from(1, 1) == from(2, 1) {
		t.Error("a connection's hash is not that of its source address alone")
	}
}

func TestAChainThatDoesNotFitIsAnError(t *testing.T) {
	for _, text := range []string{
		`{}`,
		`{"StartNode":"a","Nodes":{"a":{"Splits":[{"NextNode":"a"}]}}}`,
		`{"StartNode":"a","Nodes":{"a":{"Resolver":{"Target":"missing"}}}}`,
		`{"StartNode":"a","Nodes":{"a":{"Routes":[{"Definition":{"Match":{"HTTP":{"PathRegex":"("}}}}]}}}`,
	} {
		if _, err := New(decode[chain.Chain](t, text)); err == nil {
			t.Errorf("%s was taken", text)
		}
	}
}
