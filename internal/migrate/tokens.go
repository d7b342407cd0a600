package migrate

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/model"
)

// token is a token as any version of Consul gives it.
type token struct {
	api.ACLToken
	Rules string `json:",omitempty"` // of a token from before Consul 1.4
}

// hidden stands for a secret that the reader may not see.
const hidden = "<hidden>"

// grants returns what t may do, in a form that holds in any cluster.
func (t token) grants() api.ACLToken {
	return api.ACLToken{
		Policies: linksByName(t.Policies, isBuiltIn), Roles: linksByName(t.Roles, func(string) bool { return false }),
		ServiceIdentities: inOrder(t.ServiceIdentities), NodeIdentities: t.NodeIdentities, TemplatedPolicies: t.TemplatedPolicies,
	}
}

func (t token) portable() api.ACLToken {
	p := t.grants()
	p.AccessorID, p.SecretID, p.Name, p.Description = t.AccessorID, t.SecretID, t.Name, t.Description
	p.Local, p.AuthMethod = t.Local, t.AuthMethod
	if t.ExpirationTime != nil {
		p.ExpirationTime = new(t.ExpirationTime.UTC())
	}
	return p
}

func (t token) isAnonymous() bool { return t.AccessorID == model.AnonymousAccessor }

// sameForLife reports whether an update can make existing equal to t.
func (t token) sameForLife(existing token) bool {
	a, b := t.portable(), existing.portable()
	return a.SecretID == b.SecretID && a.Local == b.Local && a.AuthMethod == b.AuthMethod && sameJSON(a.ExpirationTime, b.ExpirationTime)
}

func sameToken(a, b token) bool {
	if a.isAnonymous() {
		return sameJSON(a.grants(), b.grants())
	}
	return a.Rules == b.Rules && sameJSON(a.portable(), b.portable())
}

func (m *importer) tokens() kind[token] {
	accessor := func(t token) string { return t.AccessorID }
	accessorOfSecret := make(map[string]string) // at the destination
	return kind[token]{
		name: "tokens",
		list: func(ctx context.Context, s side) (map[string]token, error) {
			tokens, err := readEach(ctx, s, "/v1/acl/tokens", "/v1/acl/token/", accessor)
			if s == m.to {
				for _, t := range tokens {
					accessorOfSecret[t.SecretID] = t.AccessorID
				}
			}
			return byName(tokens, accessor), err
		},
		same:  sameToken,
		vet:   func(t token, _ *token) (string, error) { return m.vetToken(t, accessorOfSecret[t.SecretID]) },
		blank: func(t token) bool { return t.isAnonymous() && sameJSON(t.grants(), api.ACLToken{}) },
		write: func(ctx context.Context, c change[token]) error {
			if c.existing != nil && c.source.sameForLife(*c.existing) {
				return put(ctx, m.to, "/v1/acl/token", c.name, c.source.portable())
			}
			// An accessor and a secret go together for life, so whatever has either must go first.
			for _, old := range []string{idOf(c.existing, accessor), accessorOfSecret[c.source.SecretID]} {
				if old == "" {
					continue
				}
				if err := m.to.remove(ctx, "/v1/acl/token/"+old); err != nil {
					return err
				}
			}
			return send(ctx, m.to, http.MethodPut, "/v1/acl/token", "import", c.source.portable())
		},
	}
}

// vetToken is kind.vet for tokens. holder is the accessor that has t's secret at the destination, if any does.
func (m *importer) vetToken(t token, holder string) (note string, err error) {
	switch {
	case t.isAnonymous() && sameJSON(t.grants(), api.ACLToken{}):
		return "the anonymous token is built in, and has no rights at the source", nil
	case t.SecretID == hidden:
		return "", cannot("the source hides its secret: give -from-token a token with acl:write")
	case t.SecretID == m.own.secret:
		return fmt.Sprintf("token %s has the secret that this import runs with, and is left as it is", t.AccessorID), nil
	case t.ExpirationTime != nil && time.Now().After(*t.ExpirationTime):
		return fmt.Sprintf("token %s has expired", t.AccessorID), nil
	case t.AccessorID == m.own.accessor:
		return "", errOwnRights
	case t.Rules != "":
		return "", cannot("it has rules of its own, from before Consul 1.4: upgrade it with `consul acl token update -upgrade-legacy`")
	case holder != "" && holder != t.AccessorID && !m.Force:
		return "", cannot("its secret belongs to token %s at the destination: run again with -force to replace that one", holder)
	}
	return "", nil
}
