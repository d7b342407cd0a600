// Package authn checks another system's credential, a JWT or a Kubernetes
// service account token, and says what an auth method's binding rules grant
// to its bearer. No error of this package quotes a credential.
package authn

import (
	"context"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/legate-mesh/legate/internal/document"
	"github.com/legate-mesh/legate/internal/model"
)

const (
	maxBearerSize = 64 << 10
	cachedMethods = 256
)

// verifier is one type of auth method.
type verifier interface {
	// verify returns what the credential proves.
	verify(ctx context.Context, bearer string) (Identity, error)
	// sample returns an identity with every attribute that verify can give.
	sample() Identity
	// probe checks what the configuration alone cannot show.
	probe(ctx context.Context) error
}

// Method is an auth method that is ready for use. It is safe for concurrent use.
type Method struct {
	stored   *model.AuthMethod
	verifier verifier
}

// New checks an auth method's configuration, without any I/O.
func New(stored *model.AuthMethod) (*Method, error) {
	m := &Method{stored: stored}
	var err error
	switch stored.Type {
	case "jwt":
		m.verifier, err = newJWT(stored.Config)
	case "kubernetes":
		m.verifier, err = newKubernetes(stored.Config)
	default:
		return nil, model.Invalid(`Invalid Auth Method: Type %.40q is not supported: use "jwt" or "kubernetes"`, stored.Type)
	}
	if err != nil {
		return nil, model.Invalid("Invalid Auth Method: %w", err)
	}
	if _, err := m.TokenName(m.verifier.sample()); err != nil {
		return nil, model.Invalid("Invalid Auth Method: TokenNameFormat: %w", err)
	}
	return m, nil
}

// Probe fetches the method's remote keys, if it has any, so that a wrong URL
// shows when it is written and not at the first login.
func (m *Method) Probe(ctx context.Context) error { return m.verifier.probe(ctx) }

// Verify returns what bearer proves. A bad credential is an error of
// model.KindDenied; an issuer that cannot be reached is a passing one.
func (m *Method) Verify(ctx context.Context, bearer string) (Identity, error) {
	switch bearer = strings.TrimSpace(bearer); {
	case bearer == "":
		return Identity{}, model.Invalid("the login has no BearerToken")
	case len(bearer) > maxBearerSize:
		return Identity{}, model.TooLarge("the BearerToken is %d bytes, over the fixed limit of %d", len(bearer), maxBearerSize)
	}
	return m.verifier.verify(ctx, bearer)
}

// TokenName fills in the method's TokenNameFormat. An absent claim counts as empty.
func (m *Method) TokenName(identity Identity) (string, error) {
	known := m.verifier.sample()
	return interpolate(m.stored.TokenNameFormat, func(name string) (string, bool) {
		switch name {
		case "auth_method_name":
			return m.stored.Name, true
		case "auth_method_type":
			return m.stored.Type, true
		}
		value, _ := identity.variable(name)
		_, ok := known.variable(name)
		return value, ok
	})
}

func refuse(format string, args ...any) error {
	return model.Denied("Permission denied: "+format, args...)
}

// decodeConfig is strict, since a misspelt BoundAudiences would let anyone in.
func decodeConfig[T any](raw []byte) (config T, err error) {
	if err := (document.Decoder{Weak: true}).DecodeJSON(raw, &config); err != nil {
		return config, model.Invalid("Config: %w", err)
	}
	return config, nil
}

// Methods keeps the Method of each stored auth method, and so its fetched
// keys, until the stored one changes.
type Methods struct {
	ready *lru.Cache[string, *Method]
}

// NewMethods returns an empty Methods.
func NewMethods() *Methods {
	ready, _ := lru.New[string, *Method](cachedMethods) // fails only for a size below 1
	return &Methods{ready: ready}
}

// Get returns the Method for a row of the state. Rows are never changed in
// place, so the same pointer means the same configuration.
func (ms *Methods) Get(stored *model.AuthMethod) (*Method, error) {
	if m, ok := ms.ready.Get(stored.Name); ok && m.stored == stored {
		return m, nil
	}
	m, err := New(stored)
	if err == nil {
		ms.ready.Add(stored.Name, m)
	}
	return m, err
}
