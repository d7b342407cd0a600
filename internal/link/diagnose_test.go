package link

import (
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/legate-mesh/legate/internal/model"
)

func TestEachWrongIngressGetsItsOwnSteadyDiagnosis(t *testing.T) {
	status := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
	}
	edited := func(edit func(http.Header)) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			edit(r.Header)
			Upgrader{}.ServeHTTP(w, r)
		}
	}
	replace := func(old, with string) func(*Address) {
		return func(a *Address) { a.Target = strings.Replace(a.Target, old, with, 1) }
	}
	for words, c := range map[string]struct {
		handler http.HandlerFunc
		plain   bool
		edit    func(*Address)
	}{
		"drops the Upgrade header": {handler: edited(func(h http.Header) { h.Del("Upgrade") })},
		"adds an Origin header":    {handler: edited(func(h http.Header) { h.Set("Origin", "null") })},
		"leads to a client agent":  {handler: RefuseOnClient},
		"cannot reach a server":    {handler: status(http.StatusBadGateway)},
		"credentials of its own":   {handler: status(http.StatusUnauthorized)},
		"path prefix stripped":     {handler: status(http.StatusNotFound)},
		"did not reach a Legate":   {handler: status(http.StatusOK)},
		"a redirect to https://127.0.0.1:1/login;": {handler: func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "https://127.0.0.1:1/login?state="+model.NewID(), http.StatusFound)
		}},
		"unknown authority":       {edit: func(a *Address) { a.CA = "" }},
		"not valid for localhost": {edit: replace("127.0.0.1", "localhost")},
		"the port expects HTTPS":  {edit: replace("https:", "http:")},
		"does not speak HTTPS":    {plain: true, edit: replace("http:", "https:")},
		"it may be an HTTP port":  {plain: true, edit: replace("http://", "")},
		"nothing listens there":   {edit: func(a *Address) { a.Target = "https://127.0.0.1:1" }},
	} {
		t.Run(words, func(t *testing.T) {
			server := httptest.NewUnstartedServer(c.handler)
			server.Config.ErrorLog = log.New(io.Discard, "", 0)
			defer server.Close()
			var address Address
			if c.plain {
				server.Start()
			} else {
				server.StartTLS()
				address.CA = string(server.Certificate().Raw)
			}
			if address.Target = server.URL; c.edit != nil {
				c.edit(&address)
			}
			dialer := &Dialer{newSelf(t, Secrets{})}
			_, _, first := dialer.Dial(t.Context(), address, askForLink)
			_, _, second := dialer.Dial(t.Context(), address, askForLink)
			if _, ok := errors.AsType[*Diagnosis](first); !ok || !strings.Contains(first.Error(), words) {
				t.Fatalf("the error is %v", first)
			}
			if second == nil || second.Error() != first.Error() {
				t.Errorf("the same fault would be logged twice:\n%v\n%v", first, second)
			}
		})
	}
}
