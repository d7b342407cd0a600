package authn

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-jose/go-jose/v4"

	"github.com/legate-mesh/legate/internal/document"
	"github.com/legate-mesh/legate/internal/model"
)

// signatureAlgorithms are the public-key ones. With an HMAC, whoever knew the
// public key could sign.
var signatureAlgorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.ES256, jose.ES384, jose.ES512, jose.PS256, jose.PS384, jose.PS512, jose.EdDSA,
}

type jwtConfig struct {
	JWTValidationPubKeys []string
	JWKSURL              string
	JWKSCACert           string
	OIDCDiscoveryURL     string
	OIDCDiscoveryCACert  string
	JWTSupportedAlgs     []jose.SignatureAlgorithm

	BoundAudiences    []string
	BoundIssuer       string
	ClaimMappings     map[string]string
	ListClaimMappings map[string]string
	ExpirationLeeway  model.Duration
	NotBeforeLeeway   model.Duration
	ClockSkewLeeway   model.Duration

	// Consul's client sends the settings of the "oidc" type too. They have no effect.
	OIDCClientID, OIDCClientSecret, OIDCClientAssertion, OIDCClientUsePKCE *document.Node
	OIDCScopes, OIDCACRValues, AllowedRedirectURIs, VerboseOIDCLogging     *document.Node
}

// jwtVerifier has either static or remote keys.
type jwtVerifier struct {
	config jwtConfig
	static *keySet
	remote *remoteKeys
}

func newJWT(raw []byte) (*jwtVerifier, error) {
	config, err := decodeConfig[jwtConfig](raw)
	if err != nil {
		return nil, err
	}
	if len(config.JWTSupportedAlgs) == 0 {
		config.JWTSupportedAlgs = []jose.SignatureAlgorithm{jose.RS256}
	}
	for _, algorithm := range config.JWTSupportedAlgs {
		if !slices.Contains(signatureAlgorithms, algorithm) {
			return nil, fmt.Errorf("JWTSupportedAlgs has %.40q: choose from %v", algorithm, signatureAlgorithms)
		}
	}
	if err := errors.Join(checkMappings("ClaimMappings", config.ClaimMappings), checkMappings("ListClaimMappings", config.ListClaimMappings)); err != nil {
		return nil, err
	}

	v := &jwtVerifier{config: config}
	switch static, jwks, oidc := len(config.JWTValidationPubKeys) > 0, config.JWKSURL != "", config.OIDCDiscoveryURL != ""; {
	case static && !jwks && !oidc:
		v.static, err = parseStaticKeys(config.JWTValidationPubKeys)
	case jwks && !static && !oidc:
		v.remote, err = keysAt("JWKS", config.JWKSURL, config.JWKSCACert, fetchJWKS)
	case oidc && !static && !jwks:
		v.remote, err = keysAt("OIDCDiscovery", config.OIDCDiscoveryURL, config.OIDCDiscoveryCACert, discoverKeys)
	default:
		err = errors.New("exactly one of JWTValidationPubKeys, JWKSURL and OIDCDiscoveryURL must be set")
	}
	return v, err
}

// keysAt follows the keys at address. source is the stem of its two settings' names.
func keysAt(source, address, caPEM string, fetch func(context.Context, *remote, string) (*keySet, error)) (*remoteKeys, error) {
	if err := checkURL(source+"URL", address); err != nil {
		return nil, err
	}
	issuer, err := newRemote(source+"CACert", caPEM)
	if err != nil {
		return nil, err
	}
	return newRemoteKeys(source+"URL", func(ctx context.Context) (*keySet, error) { return fetch(ctx, issuer, address) }), nil
}

func (v *jwtVerifier) probe(ctx context.Context) error {
	if v.remote == nil {
		return nil
	}
	if _, err := v.remote.refresh(ctx); err != nil {
		// Nomad's setup command looks for the first three words.
		return model.Unavailable("error checking %s: %w (the servers must be able to reach it)", v.remote.setting, err)
	}
	return nil
}

func (v *jwtVerifier) verify(ctx context.Context, bearer string) (Identity, error) {
	token, err := jose.ParseSignedCompact(bearer, v.config.JWTSupportedAlgs)
	if unexpected, ok := errors.AsType[*jose.ErrUnexpectedSignatureAlgorithm](err); ok {
		return Identity{}, refuse("the JWT's algorithm is %.16q, and the auth method's JWTSupportedAlgs are %v", unexpected.Got, v.config.JWTSupportedAlgs)
	}
	if err != nil {
		return Identity{}, refuse("the bearer token is not a signed JWT")
	}
	payload, signer, err := v.open(ctx, token)
	if err != nil {
		return Identity{}, err
	}
	return v.config.identify(payload, signer.issuer)
}

// open checks the signature, and returns the payload and the keys that vouch for it.
func (v *jwtVerifier) open(ctx context.Context, token *jose.JSONWebSignature) ([]byte, *keySet, error) {
	keys := v.static
	var unreachable error
	if v.remote != nil {
		if keys = v.remote.within(keysFresh); keys != nil {
			if payload, ok := keys.open(token); ok {
				return payload, keys, nil
			}
		}
		if keys, unreachable = v.remote.refresh(ctx); unreachable != nil {
			keys = v.remote.within(keysUsable)
		}
	}
	if keys != nil {
		if payload, ok := keys.open(token); ok {
			return payload, keys, nil
		}
	}
	if unreachable != nil {
		return nil, nil, model.Unavailable("cannot fetch the signing keys from the auth method's %s: %w (try again; the servers must be able to reach it)",
			v.remote.setting, unreachable)
	}
	return nil, nil, refuse("the JWT's signature matches none of the auth method's keys")
}

func (v *jwtVerifier) sample() Identity {
	identity := Identity{Value: map[string]string{}, List: map[string][]string{}}
	for _, name := range v.config.ClaimMappings {
		identity.Value[name] = "sample"
	}
	for _, name := range v.config.ListClaimMappings {
		identity.List[name] = []string{"sample"}
	}
	return identity
}
