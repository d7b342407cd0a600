package authn

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/legate-mesh/legate/internal/retry"
)

const (
	// keysFresh is how long a key that its issuer withdrew goes on working.
	keysFresh = time.Minute
	// keysUsable is the same while the issuer cannot be reached.
	keysUsable = time.Hour
	// fetchSpacing limits the fetches that forged tokens can cause.
	fetchSpacing = 250 * time.Millisecond
)

// keySet is the keys that may have signed a JWT.
type keySet struct {
	keys    []jose.JSONWebKey
	issuer  string // known only through OIDC discovery
	fetched time.Time
}

// open returns the payload of token, if one of the keys signed it.
func (s *keySet) open(token *jose.JSONWebSignature) ([]byte, bool) {
	header := token.Signatures[0].Header
	for _, key := range s.keys {
		if differ(key.KeyID, header.KeyID) || differ(key.Algorithm, header.Algorithm) {
			continue
		}
		if payload, err := token.Verify(key.Key); err == nil {
			return payload, true
		}
	}
	return nil, false
}

func differ(a, b string) bool { return a != "" && b != "" && a != b }

func parseStaticKeys(texts []string) (*keySet, error) {
	set := new(keySet)
	for i, text := range texts {
		key, err := parsePublicKey(text)
		if err != nil {
			return nil, fmt.Errorf("JWTValidationPubKeys[%d] is not a PEM public key or certificate: %w", i, err)
		}
		set.keys = append(set.keys, key)
	}
	return set, nil
}

func parsePublicKey(text string) (key jose.JSONWebKey, err error) {
	switch block, _ := pem.Decode([]byte(strings.TrimSpace(text))); {
	case block == nil:
		err = errors.New("it has no PEM block")
	case block.Type == "CERTIFICATE":
		var certificate *x509.Certificate
		if certificate, err = x509.ParseCertificate(block.Bytes); err == nil {
			key.Key = certificate.PublicKey
		}
	case block.Type == "RSA PUBLIC KEY":
		key.Key, err = x509.ParsePKCS1PublicKey(block.Bytes)
	case block.Type == "PUBLIC KEY":
		key.Key, err = x509.ParsePKIXPublicKey(block.Bytes)
	default:
		err = fmt.Errorf("it is of type %.40q", block.Type)
	}
	return key, err
}

func fetchJWKS(ctx context.Context, from *remote, address string) (*keySet, error) {
	reply, err := call[struct{ Keys []json.RawMessage }](ctx, from, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	if reply.Keys == nil {
		return nil, errors.New(`the reply is not a key set: it has no "keys"`)
	}
	set := new(keySet)
	for _, raw := range reply.Keys {
		// RFC 7517, section 5: a key that is not understood must not spoil the set.
		var key jose.JSONWebKey
		if key.UnmarshalJSON(raw) == nil && key.IsPublic() && key.Use != "enc" {
			set.keys = append(set.keys, key)
		}
	}
	return set, nil
}

// discoverKeys follows OpenID Connect Discovery 1.0, section 4.
func discoverKeys(ctx context.Context, from *remote, issuer string) (*keySet, error) {
	type metadata struct {
		Issuer string `json:"issuer"`
		JWKS   string `json:"jwks_uri"`
	}
	issuer = strings.TrimSuffix(issuer, "/")
	provider, err := call[metadata](ctx, from, http.MethodGet, issuer+"/.well-known/openid-configuration", nil)
	if err != nil {
		return nil, err
	}
	if strings.TrimSuffix(provider.Issuer, "/") != issuer {
		return nil, fmt.Errorf("the provider calls itself %.256q: use that URL", provider.Issuer)
	}
	set, err := fetchJWKS(ctx, from, provider.JWKS)
	if err != nil {
		return nil, fmt.Errorf("its jwks_uri: %w", err)
	}
	set.issuer = provider.Issuer
	return set, nil
}

// remoteKeys follows an issuer's keys. It fetches them only for a caller, and
// callers that ask together share a fetch.
type remoteKeys struct {
	setting string // that names the URL
	fetch   func(context.Context) (*keySet, error)
	held    atomic.Pointer[keySet]

	turn    chan struct{} // full while somebody fetches; guards the fields below
	tried   time.Time     // the start of the last fetch
	failure error         // its error
}

func newRemoteKeys(setting string, fetch func(context.Context) (*keySet, error)) *remoteKeys {
	return &remoteKeys{setting: setting, fetch: fetch, turn: make(chan struct{}, 1)}
}

// within returns the keys if they were fetched at most age ago, and else nil.
func (r *remoteKeys) within(age time.Duration) *keySet {
	if set := r.held.Load(); set != nil && time.Since(set.fetched) <= age {
		return set
	}
	return nil
}

// refresh returns keys from a fetch that began after the call did. It waits
// out fetchSpacing instead of refusing, so a new key works on its first use.
func (r *remoteKeys) refresh(ctx context.Context) (*keySet, error) {
	asked := time.Now()
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if !r.tried.After(asked) {
		if !retry.Sleep(ctx, time.Until(r.tried.Add(fetchSpacing))) {
			return nil, ctx.Err()
		}
		started := time.Now()
		set, err := r.fetch(ctx)
		if ctx.Err() != nil {
			return nil, ctx.Err() // this caller's failure, not the issuer's
		}
		if r.tried, r.failure = started, err; err == nil {
			set.fetched = started
			r.held.Store(set)
		}
	}
	return r.held.Load(), r.failure
}
