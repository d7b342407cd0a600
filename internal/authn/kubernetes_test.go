package authn

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/legate-mesh/legate/internal/model"
)

func TestKubernetes(t *testing.T) {
	const reviewer = "the.reviewers.jwt"
	users := map[string]string{"web": "system:serviceaccount:prod:web", "aliased": "system:serviceaccount:prod:old", "person": "jane"}
	api := http.NewServeMux()
	api.HandleFunc("POST /apis/authentication.k8s.io/v1/tokenreviews", func(w http.ResponseWriter, r *http.Request) {
		var review struct{ Spec struct{ Token string } }
		if json.NewDecoder(r.Body).Decode(&review) != nil || r.Header.Get("Authorization") != "Bearer "+reviewer {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		user := users[review.Spec.Token]
		w.WriteHeader(http.StatusCreated)
		_ = json.NewEncoder(w).Encode(object{"status": object{"authenticated": user != "", "user": object{"username": user, "uid": "u1"}}})
	})
	api.HandleFunc("GET /api/v1/namespaces/prod/serviceaccounts/old", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(object{"metadata": object{"annotations": object{nameAnnotation: "new"}}})
	})
	server := httptest.NewTLSServer(api)
	defer server.Close()
	login := func(reviewer, bearer string) (Identity, error) {
		config := object{"Host": server.URL, "CACert": certificateOf(server), "ServiceAccountJWT": reviewer}
		return must(New(&model.AuthMethod{Type: "kubernetes", Config: must(json.Marshal(config))})).Verify(t.Context(), bearer)
	}

	for bearer, name := range map[string]string{"web": "web", "aliased": "new"} {
		got, err := login(reviewer+"\n", bearer)
		if want := (map[string]string{"namespace": "prod", "name": name, "uid": "u1"}); err != nil || !maps.Equal(got.ServiceAccount, want) {
			t.Errorf("%s: got %+v, %v", bearer, got, err)
		}
	}
	_, err := login(reviewer, "forged")
	wantError(t, "a bad token", err, model.KindDenied, "does not accept")
	_, err = login(reviewer, "person")
	wantError(t, "a person", err, model.KindDenied, "not a service account")
	_, err = login("a.revoked.jwt", "web")
	wantError(t, "a bad reviewer", err, model.KindRefused, "system:auth-delegator")
	server.Close()
	_, err = login(reviewer, "web")
	wantError(t, "no API server", err, model.KindUnavailable, "cannot ask Kubernetes")
}
