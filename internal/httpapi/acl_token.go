package httpapi

import (
	"context"
	"net/http"
	"strings"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/ops/token"
)

const tokenPath = "/v1/acl/token/"

func (a aclAPI) tokenRoutes() []Route {
	return []Route{
		{Method: http.MethodPut, Path: "/v1/acl/bootstrap", Place: OnLeader, Access: Public, Serve: a.bootstrap},
		{Method: http.MethodPut, Path: "/v1/acl/token", Place: OnLeader, Access: Checked, Serve: a.putToken},
		{Method: http.MethodPut, Path: tokenPath, Place: OnLeader, Access: Checked, Serve: a.putToken},
		{Method: http.MethodDelete, Path: tokenPath, Place: OnLeader, Access: Checked, Serve: a.deleteToken},
		{Method: http.MethodGet, Path: tokenPath, Place: ByConsistency, Access: Checked, Read: a.readToken},
		readRoute(tokenPath+"self", AnyToken, func(r *Request) (ops.Read[*model.Token], error) {
			secret := r.Token()
			if secret == "" {
				return ops.Read[*model.Token]{}, model.ErrUnknownToken
			}
			return token.Self(secret), nil
		}),
		readRoute("/v1/acl/tokens", Checked, func(r *Request) (ops.Read[[]*model.Token], error) {
			return token.Tokens(token.Filter{
				Policy: r.Query.Get("policy"), Role: r.Query.Get("role"),
				AuthMethod: r.Query.Get("authmethod"), ServiceName: r.Query.Get("servicename"),
			}), nil
		}),
	}
}

// sendToken answers with a token that was just written.
func (r *Request) sendToken(written *model.Token, err error) error {
	if err != nil {
		return err
	}
	r.Note("AccessorID", written.AccessorID)
	return r.JSON(written)
}

func (a aclAPI) bootstrap(r *Request) error {
	var body struct{ BootstrapSecret string }
	if err := r.Decode(&body); err != nil {
		return err
	}
	made, err := a.manager.Bootstrap(r.Context(), body.BootstrapSecret)
	if err != nil {
		return err
	}
	r.Note("AccessorID", made.AccessorID)
	// Older scripts take the secret from ID.
	return r.JSON(struct {
		ID string
		*model.Token
	}{made.SecretID, made})
}

type tokenBody struct {
	token.Request
	aclTenancy
	AuthMethodNamespace string
}

func (a aclAPI) putToken(r *Request) error {
	body, err := decodeACL[tokenBody](r)
	if err != nil {
		return err
	}
	body.Imported = r.Query.Has("import")
	switch accessor, clone := strings.CutSuffix(r.Rest, "/clone"); {
	case clone:
		return r.sendToken(a.manager.Clone(r.Context(), r.Caller, accessor, body.Description))
	case accessor != "":
		return r.sendToken(a.manager.Update(r.Context(), r.Caller, accessor, body.Request))
	}
	return r.sendToken(a.manager.Create(r.Context(), r.Caller, body.Request))
}

func (a aclAPI) deleteToken(r *Request) error { return r.removeToken(a.manager.Delete) }

// removeToken answers a request that ends the token named in its path.
func (r *Request) removeToken(remove func(context.Context, ops.Caller, string) (existed bool, err error)) error {
	accessor, err := r.Name("token AccessorID")
	if err != nil {
		return err
	}
	existed, err := remove(r.Context(), r.Caller, accessor)
	if err != nil {
		return err
	}
	if existed {
		r.Note("AccessorID", accessor)
	}
	return r.JSON(true)
}

type expandedToken struct {
	token.Expanded
	AgentACLDefaultPolicy, AgentACLDownPolicy, ResolvedByAgent string
}

func (a aclAPI) readToken(r *Request) (ops.Read[[]byte], error) {
	accessor, err := r.Name("token AccessorID")
	if err != nil {
		return ops.Read[[]byte]{}, err
	}
	if expand, err := r.Bool("expanded"); !expand {
		return asJSON(r, token.ByAccessor(accessor)), err
	}
	return asJSON(r, ops.Map(token.Expand(accessor), func(expanded token.Expanded) (expandedToken, error) {
		return expandedToken{expanded, a.config.ACL.DefaultPolicy, a.config.ACL.DownPolicy, a.config.NodeName}, nil
	})), nil
}
