package authn

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/legate-mesh/legate/internal/model"
)

// nameAnnotation, on a service account, replaces its name in binding rules.
const nameAnnotation = "consul.hashicorp.com/service-name"

type kubernetesConfig struct {
	Host              string
	CACert            string
	ServiceAccountJWT string
}

// kubernetesVerifier asks the cluster's API server about each token.
type kubernetesVerifier struct {
	host string
	api  *remote
}

func newKubernetes(raw []byte) (*kubernetesVerifier, error) {
	config, err := decodeConfig[kubernetesConfig](raw)
	if err != nil {
		return nil, err
	}
	reviewer := strings.TrimSpace(config.ServiceAccountJWT)
	switch {
	case config.Host == "":
		return nil, errors.New("Config.Host is required")
	case config.CACert == "":
		return nil, errors.New("Config.CACert is required")
	case reviewer == "":
		return nil, errors.New("Config.ServiceAccountJWT is required")
	case strings.Count(reviewer, ".") != 2 || strings.ContainsAny(reviewer, " \t\r\n"):
		return nil, errors.New("Config.ServiceAccountJWT is not a JWT: give the token itself, not its base64 form from a Secret")
	}
	if !strings.Contains(config.Host, "://") {
		config.Host = "https://" + config.Host
	}
	if err := checkURL("Config.Host", config.Host); err != nil {
		return nil, err
	}
	api, err := newRemote("Config.CACert", config.CACert)
	if err != nil {
		return nil, err
	}
	api.bearer = reviewer
	return &kubernetesVerifier{host: strings.TrimSuffix(config.Host, "/"), api: api}, nil
}

// probe has nothing to ask before there is a token to review.
func (*kubernetesVerifier) probe(context.Context) error { return nil }

func (*kubernetesVerifier) sample() Identity { return serviceAccount("sample", "sample", "sample") }

func serviceAccount(namespace, name, uid string) Identity {
	return Identity{ServiceAccount: map[string]string{"namespace": namespace, "name": name, "uid": uid}}
}

type tokenReviewRequest struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Spec       struct {
		Token string `json:"token"`
	} `json:"spec"`
}

type tokenReviewReply struct {
	Status struct {
		Authenticated bool
		User          struct{ Username, UID string }
	}
}

func (v *kubernetesVerifier) verify(ctx context.Context, bearer string) (Identity, error) {
	request := tokenReviewRequest{APIVersion: "authentication.k8s.io/v1", Kind: "TokenReview"}
	request.Spec.Token = bearer
	body, err := json.Marshal(request)
	if err != nil {
		return Identity{}, err
	}
	review, err := call[tokenReviewReply](ctx, v.api, http.MethodPost, v.host+"/apis/authentication.k8s.io/v1/tokenreviews", body)
	switch {
	case errors.Is(err, statusError(http.StatusUnauthorized)), errors.Is(err, statusError(http.StatusForbidden)):
		return Identity{}, model.Refused("Kubernetes refused the auth method's ServiceAccountJWT: %w (its account needs the role system:auth-delegator)", err)
	case err != nil:
		return Identity{}, model.Unavailable("cannot ask Kubernetes to review the token: %w (try again; the servers must be able to reach the auth method's Host)", err)
	case !review.Status.Authenticated:
		return Identity{}, refuse("Kubernetes does not accept the bearer token")
	}

	user := review.Status.User
	account, isAccount := strings.CutPrefix(user.Username, "system:serviceaccount:")
	namespace, name, _ := strings.Cut(account, ":")
	if !isAccount || namespace == "" || name == "" {
		return Identity{}, refuse("the bearer token belongs to %.256q, which is not a service account", user.Username)
	}
	alias, err := v.alias(ctx, namespace, name)
	if err != nil {
		return Identity{}, model.Unavailable("cannot read the service account from Kubernetes: %w (try again)", err)
	}
	identity := serviceAccount(namespace, cmp.Or(alias, name), user.UID)
	identity.Subject = user.Username
	return identity, nil
}

// alias returns the account's nameAnnotation. A reviewer that may not read accounts finds none.
func (v *kubernetesVerifier) alias(ctx context.Context, namespace, name string) (string, error) {
	type account struct {
		Metadata struct{ Annotations map[string]string }
	}
	address := v.host + "/api/v1/namespaces/" + url.PathEscape(namespace) + "/serviceaccounts/" + url.PathEscape(name)
	found, err := call[account](ctx, v.api, http.MethodGet, address, nil)
	if errors.Is(err, statusError(http.StatusForbidden)) || errors.Is(err, statusError(http.StatusNotFound)) {
		return "", nil
	}
	return found.Metadata.Annotations[nameAnnotation], err
}
