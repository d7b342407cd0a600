package authn

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	josejson "github.com/go-jose/go-jose/v4/json"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/legate-mesh/legate/internal/document"
	"github.com/legate-mesh/legate/internal/model"
)

// Consul's documented defaults.
const (
	defaultClockSkew = time.Minute
	defaultLeeway    = 150 * time.Second
)

// identify checks the claims of a JWT whose signature is good, and maps them.
// issuer is the one that discovery found, if any.
func (c *jwtConfig) identify(payload []byte, issuer string) (Identity, error) {
	all, err := document.ParseJSON(payload)
	var claims jwt.Claims
	// Unlike encoding/json, this decoder does not take "AUD" for "aud".
	if err != nil || !json.Valid(payload) || josejson.Unmarshal(payload, &claims) != nil {
		return Identity{}, refuse("the JWT's claims are malformed")
	}
	if err := c.checkTimes(&claims, time.Now()); err != nil {
		return Identity{}, err
	}
	if wanted := cmp.Or(c.BoundIssuer, issuer); wanted != "" && claims.Issuer != wanted {
		return Identity{}, refuse("the JWT's issuer (iss) %.256q is not the auth method's", claims.Issuer)
	}
	if len(claims.Audience)+len(c.BoundAudiences) > 0 && !slices.ContainsFunc(c.BoundAudiences, claims.Audience.Contains) {
		return Identity{}, refuse("the JWT's audience (aud) %.256q is not among the auth method's BoundAudiences", strings.Join(claims.Audience, ","))
	}
	identity, err := c.mapClaims(all)
	identity.Subject = claims.Subject
	return identity, err
}

// leeway reads a setting for which zero means the default and less means none.
func leeway(setting model.Duration, fallback time.Duration) time.Duration {
	return max(cmp.Or(time.Duration(setting), fallback), 0)
}

func (c *jwtConfig) checkTimes(claims *jwt.Claims, now time.Time) error {
	skew := leeway(c.ClockSkewLeeway, defaultClockSkew)
	start := claims.IssuedAt.Time()
	if notBefore := claims.NotBefore.Time(); notBefore.After(start) {
		start = notBefore
	}
	var end time.Time
	switch {
	case claims.Expiry != nil:
		end = claims.Expiry.Time().Add(leeway(c.ExpirationLeeway, 0))
	case !start.IsZero():
		end = start.Add(leeway(c.ExpirationLeeway, defaultLeeway))
	default:
		return refuse("the JWT has none of the claims exp, iat and nbf, so it would never expire")
	}
	if now.After(end.Add(skew)) {
		return refuse("the JWT expired at %s", end.UTC().Format(time.RFC3339))
	}
	if now.Add(skew + leeway(c.NotBeforeLeeway, 0)).Before(start) {
		return refuse("the JWT is not valid until %s: check the clocks", start.UTC().Format(time.RFC3339))
	}
	return nil
}

func checkMappings(field string, mappings map[string]string) error {
	taken := make(map[string]bool, len(mappings))
	for _, name := range mappings {
		if taken[name] {
			return fmt.Errorf("%s maps two claims to %.128q", field, name)
		}
		taken[name] = true
	}
	return nil
}

func (c *jwtConfig) mapClaims(claims *document.Node) (Identity, error) {
	identity := Identity{Value: map[string]string{}, List: map[string][]string{}}
	for path, name := range c.ClaimMappings {
		switch claim := findClaim(claims, path); {
		case claim == nil:
		case claim.Kind >= document.List:
			return Identity{}, refuse("the JWT's claim %q is %s, and ClaimMappings takes only single values", path, claim.Kind)
		default:
			identity.Value[name] = claim.Text
		}
	}
	for path, name := range c.ListClaimMappings {
		var values []string
		for _, item := range findClaim(claims, path).Elements() {
			if item.Kind >= document.List {
				return Identity{}, refuse("the JWT's claim %q holds %s, and ListClaimMappings takes only lists of single values", path, item.Kind)
			}
			values = append(values, item.Text)
		}
		// An absent list is empty, so that `"x" not in list.name` can be answered.
		identity.List[name] = values
	}
	return identity, nil
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// findClaim returns the claim of that name, or at that JSON pointer (RFC 6901)
// if path starts with a slash. A missing or null claim is nil.
func findClaim(node *document.Node, path string) *document.Node {
	pointer, isPointer := strings.CutPrefix(path, "/")
	if !isPointer {
		return child(node, path)
	}
	for step := range strings.SplitSeq(pointer, "/") {
		if node = child(node, pointerEscapes.Replace(step)); node == nil {
			break
		}
	}
	return node
}

// child compares keys exactly, which Node.Get does not.
func child(node *document.Node, key string) (found *document.Node) {
	if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(node.Items) {
		found = node.Items[i]
	}
	for _, field := range node.Fields {
		if field.Key == key {
			found = field.Value
		}
	}
	if found != nil && found.Kind == document.Null {
		return nil
	}
	return found
}
