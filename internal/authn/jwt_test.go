package authn

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"
	"go.uber.org/goleak"

	"github.com/legate-mesh/legate/internal/model"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type object = map[string]any

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type issuerKey struct {
	id      string
	private *ecdsa.PrivateKey
}

func newKey(id string) issuerKey {
	return issuerKey{id, must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}
}

func (k issuerKey) jwk() jose.JSONWebKey {
	return jose.JSONWebKey{Key: k.private.Public(), KeyID: k.id}
}

func (k issuerKey) pem() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(k.private.Public()))}))
}

// claimsWith returns good claims with changes; a nil value removes one.
func claimsWith(changes object) []byte {
	claims := object{"aud": "legate", "sub": "job-1", "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	return must(json.Marshal(claims))
}

func signWith(key jose.SigningKey, changes object) string {
	return must(must(must(jose.NewSigner(key, nil)).Sign(claimsWith(changes))).CompactSerialize())
}

func (k issuerKey) sign(changes object) string {
	return signWith(jose.SigningKey{Algorithm: jose.ES256, Key: jose.JSONWebKey{Key: k.private, KeyID: k.id}}, changes)
}

func newJWTMethod(changes object) (*Method, error) {
	config := object{"JWTSupportedAlgs": []string{"ES256"}, "BoundAudiences": []string{"legate"}}
	maps.Copy(config, changes)
	return New(&model.AuthMethod{Name: "ci", Type: "jwt", Config: must(json.Marshal(config))})
}

func wantError(t *testing.T, what string, err error, kind model.ErrorKind, text string) {
	t.Helper()
	if err == nil || model.KindOf(err) != kind || !strings.Contains(err.Error(), text) {
		t.Errorf("%s: got %v (kind %d), want kind %d with %q", what, err, model.KindOf(err), kind, text)
	}
}

func TestJWTsThatAreRefused(t *testing.T) {
	key, hour := newKey(""), int64(3600)
	now := time.Now().Unix()
	method := must(newJWTMethod(object{"JWTValidationPubKeys": []string{key.pem()}, "ClaimMappings": object{"job": "job"}}))
	encode := base64.RawURLEncoding.EncodeToString
	good := strings.Split(key.sign(nil), ".")
	for name, tc := range map[string]struct{ jwt, want string }{
		"expired":              {key.sign(object{"exp": now - 61}), "expired"},
		"old, with no exp":     {key.sign(object{"exp": nil, "iat": now - hour}), "expired"},
		"no times":             {key.sign(object{"exp": nil}), "never expire"},
		"not yet valid":        {key.sign(object{"nbf": now + hour}), "not valid until"},
		"another audience":     {key.sign(object{"aud": []string{"vault"}}), "audience"},
		"no audience":          {key.sign(object{"aud": nil}), "audience"},
		"audience in capitals": {key.sign(object{"aud": nil, "AUD": "legate"}), "audience"},
		"unsigned":             {encode([]byte(`{"alg":"none"}`)) + "." + good[1] + ".", "algorithm"},
		"signature cut off":    {good[0] + "." + good[1] + ".", "signature"},
		"claims replaced":      {good[0] + "." + encode(claimsWith(object{"sub": "root"})) + "." + good[2], "signature"},
		"another key":          {newKey("").sign(nil), "signature"},
		"HMAC with the PEM":    {signWith(jose.SigningKey{Algorithm: jose.HS256, Key: []byte(key.pem())}, nil), "algorithm"},
		"a list for a value":   {key.sign(object{"job": []string{"a"}}), "single values"},
		"not a JWT":            {"s3cret", "not a signed JWT"},
	} {
		_, err := method.Verify(t.Context(), tc.jwt)
		wantError(t, name, err, model.KindDenied, tc.want)
		if err != nil && strings.Contains(err.Error(), tc.jwt) {
			t.Errorf("%s: the error quotes the credential", name)
		}
	}
	for name, tc := range map[string]struct {
		config object
		want   string
	}{
		"no bound audience": {object{"BoundAudiences": nil}, "audience"},
		"bound issuer":      {object{"BoundIssuer": "us"}, "issuer"},
		"RS256 by default":  {object{"JWTSupportedAlgs": nil}, "algorithm"},
		"no skew":           {object{"ClockSkewLeeway": -1}, "expired"},
	} {
		tc.config["JWTValidationPubKeys"] = []string{key.pem()}
		_, err := must(newJWTMethod(tc.config)).Verify(t.Context(), key.sign(object{"exp": now - 5}))
		wantError(t, name, err, model.KindDenied, tc.want)
	}
}

func TestClaimsAreMapped(t *testing.T) {
	key := newKey("")
	method := must(newJWTMethod(object{
		"JWTValidationPubKeys": []string{newKey("").pem(), key.pem()},
		"ClaimMappings":        object{"job": "job", "/k8s/a~1b/1": "nested", "big": "big", "absent": "absent", "JOB": "other"},
		"ListClaimMappings":    object{"groups": "groups", "job": "one", "absent": "none"},
	}))
	got, err := method.Verify(t.Context(), key.sign(object{
		"aud": []string{"vault", "legate"}, "job": "Web", "big": uint64(9007199254740993),
		"k8s": object{"a/b": []any{"x", true}}, "groups": []string{"ops", "dev"},
	})+"\r\n")
	want := Identity{
		Subject: "job-1", Value: map[string]string{"job": "Web", "nested": "true", "big": "9007199254740993"},
		List: map[string][]string{"groups": {"ops", "dev"}, "one": {"Web"}, "none": nil},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestConfigsThatAreRefused(t *testing.T) {
	const url = "http://127.0.0.1:1/"
	for want, config := range map[string]object{
		"exactly one":        {},
		"exactly one of":     {"JWKSURL": url, "OIDCDiscoveryURL": url},
		"BoundAudience:":     {"JWKSURL": url, "BoundAudience": "x"},
		`"HS256"`:            {"JWKSURL": url, "JWTSupportedAlgs": []string{"HS256"}},
		"must be an http":    {"JWKSURL": "file:///keys"},
		"JWKSCACert":         {"JWKSURL": url, "JWKSCACert": "x"},
		"not a PEM":          {"JWTValidationPubKeys": []string{"x"}},
		"maps two claims to": {"JWKSURL": url, "ClaimMappings": object{"a": "x", "b": "x"}},
	} {
		_, err := newJWTMethod(config)
		wantError(t, want, err, model.KindInvalid, want)
	}
}

func certificateOf(server *httptest.Server) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
}

func TestDiscoveryRotationAndAnUnreachableIssuer(t *testing.T) {
	old, next := newKey("old"), newKey("next")
	var published atomic.Pointer[issuerKey]
	published.Store(&old)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply := object{"issuer": "https://" + r.Host, "jwks_uri": "https://" + r.Host + "/keys"}
		if r.URL.Path == "/keys" {
			reply = object{"keys": []any{object{"kty": "from the future"}, published.Load().jwk()}}
		}
		_ = json.NewEncoder(w).Encode(reply)
	}))
	defer server.Close()
	method := must(newJWTMethod(object{"OIDCDiscoveryURL": server.URL + "/", "OIDCDiscoveryCACert": certificateOf(server)}))
	login := func(key issuerKey) error {
		_, err := method.Verify(t.Context(), key.sign(object{"iss": server.URL}))
		return err
	}

	if err := errors.Join(method.Probe(t.Context()), login(old)); err != nil {
		t.Fatal(err)
	}
	_, err := method.Verify(t.Context(), old.sign(object{"iss": "https://127.0.0.1"}))
	wantError(t, "another issuer", err, model.KindDenied, "issuer")
	published.Store(&next)
	if err := login(next); err != nil {
		t.Errorf("the first use of a new key: %v", err)
	}
	wantError(t, "a withdrawn key", login(old), model.KindDenied, "signature")

	server.Close()
	if err := login(next); err != nil {
		t.Errorf("a held key with the issuer down: %v", err)
	}
	wantError(t, "an unknown key with the issuer down", login(old), model.KindUnavailable, "OIDCDiscoveryURL")
	wantError(t, "a probe with the issuer down", method.Probe(t.Context()), model.KindUnavailable, "error checking OIDCDiscoveryURL")
}

func TestAKeySetIsBounded(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"keys":[%s]}`, strings.Repeat(" ", 2*maxReplySize))
	}))
	defer server.Close()
	wantError(t, "probe", must(newJWTMethod(object{"JWKSURL": server.URL})).Probe(t.Context()), model.KindUnavailable, "limit")
}

func TestForgeriesShareFetchesAndHeldKeysAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		key, fetches, down := newKey("k"), 0, false
		verifier := must(newJWT([]byte(`{"JWKSURL":"http://127.0.0.1:1","JWTSupportedAlgs":["ES256"],"BoundAudiences":["legate"]}`)))
		verifier.remote.fetch = func(context.Context) (*keySet, error) {
			if fetches++; down {
				return nil, errors.New("down")
			}
			return &keySet{keys: []jose.JSONWebKey{key.jwk()}}, nil
		}
		forged := newKey("forged").sign(nil)
		var logins sync.WaitGroup
		for range 200 {
			logins.Go(func() {
				_, err := verifier.verify(t.Context(), forged)
				wantError(t, "forged", err, model.KindDenied, "signature")
			})
		}
		logins.Wait()
		if fetches > 3 {
			t.Errorf("200 forgeries caused %d fetches", fetches)
		}

		down = true
		time.Sleep(keysUsable - time.Second)
		if _, err := verifier.verify(t.Context(), key.sign(nil)); err != nil {
			t.Errorf("within an hour of the last fetch: %v", err)
		}
		time.Sleep(2 * time.Second)
		_, err := verifier.verify(t.Context(), key.sign(nil))
		wantError(t, "after an hour", err, model.KindUnavailable, "cannot fetch")
	})
}
