package httpapi

import (
	"net/http"
	"slices"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/ops/token"
)

const (
	loginPath  = "/v1/acl/login"
	logoutPath = "/v1/acl/logout"
)

func (a aclAPI) loginRoutes() []Route {
	return slices.Concat(
		objectRoutes("/v1/acl/auth-method", "auth method name", a.putAuthMethod, a.manager.DeleteAuthMethod),
		objectRoutes("/v1/acl/binding-rule", "binding rule ID", a.putBindingRule, a.manager.DeleteBindingRule),
		[]Route{
			readNamed("/v1/acl/auth-method/", "auth method name", token.AuthMethod),
			readRoute("/v1/acl/auth-methods", Checked, func(*Request) (ops.Read[[]model.AuthMethod], error) {
				return token.AuthMethods(), nil
			}),
			readNamed("/v1/acl/binding-rule/", "binding rule ID", token.BindingRule),
			readRoute("/v1/acl/binding-rules", Checked, func(r *Request) (ops.Read[[]*model.BindingRule], error) {
				return token.BindingRules(r.Query.Get("authmethod")), nil
			}),
			{Method: http.MethodPost, Path: loginPath, Place: OnLeader, Access: Public, Serve: a.login},
			{Method: http.MethodPost, Path: logoutPath, Place: OnLeader, Access: AnyToken, Serve: a.logout},
		},
	)
}

func (a aclAPI) putAuthMethod(r *Request) error {
	body, err := decodeACL[struct {
		model.AuthMethod
		aclTenancy
		NamespaceRules []struct{ Selector, BindNamespace string }
	}](r)
	if err != nil {
		return err
	}
	if len(body.NamespaceRules) > 0 {
		return model.Invalid("Namespaces are a Consul Enterprise feature: leave out NamespaceRules")
	}
	stored, err := a.manager.PutAuthMethod(r.Context(), r.Caller, r.Rest, body.AuthMethod)
	if err != nil {
		return err
	}
	return r.JSON(stored)
}

func (a aclAPI) putBindingRule(r *Request) error {
	body, err := decodeACL[struct {
		model.BindingRule
		aclTenancy
	}](r)
	if err != nil {
		return err
	}
	stored, err := a.manager.PutBindingRule(r.Context(), r.Caller, r.Rest, body.BindingRule)
	if err != nil {
		return err
	}
	r.Note("ID", stored.ID)
	return r.JSON(stored)
}

func (a aclAPI) login(r *Request) error {
	var body struct {
		token.LoginRequest
		aclTenancy
	}
	if err := r.Decode(&body); err != nil {
		return err
	}
	if err := body.checkTenancy(); err != nil {
		return err
	}
	made, subject, err := a.manager.Login(r.Context(), body.LoginRequest)
	r.Note("Subject", subject)
	return r.sendToken(made, err)
}

func (a aclAPI) logout(r *Request) error {
	if err := a.manager.Logout(r.Context(), r.Caller); err != nil {
		return err
	}
	return r.JSON(true)
}
