package workload

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"
)

// Each variable about the agent has two spellings, of which the first wins.
var agentPrefixes = []string{"LEGATE_", "CONSUL_"}

// tokenVariables give a client its token.
var tokenVariables = []string{"HTTP_TOKEN", "HTTP_TOKEN_FILE"}

// agentVariables are the caller's way to the agent, which a command never inherits.
var agentVariables = slices.Concat(tokenVariables, []string{
	"TOKEN", "HTTP_AUTH", "HTTP_ADDR", "HTTP_SSL", "HTTP_SSL_VERIFY", "CACERT", "CAPATH", "CLIENT_CERT", "CLIENT_KEY", "TLS_SERVER_NAME",
})

// distinctiveSecret is the length from which text that holds a secret does not do so by chance.
const distinctiveSecret = 8

type environment map[string]string

// baseEnvironment is this process's without the caller's credentials, and with the agent's address.
func (o *Options) baseEnvironment() environment {
	env := environment{}
	for _, pair := range o.Environ {
		name, value, _ := strings.Cut(pair, "=")
		if name != "" && !isOneOf(name, agentVariables) && !carries(name, value, o.Agent.Token) && !carriesAuth(value, o.Agent.HttpAuth) {
			env[name] = value
		}
	}
	env["CONSUL_HTTP_ADDR"] = o.Address
	if socket, ok := strings.CutPrefix(o.Address, "unix://"); ok {
		if path, err := filepath.Abs(socket); err == nil { // a task starts in another directory
			env["CONSUL_HTTP_ADDR"] = "unix://" + path
		}
	}
	return env
}

func isOneOf(name string, suffixes []string) bool {
	return slices.ContainsFunc(agentPrefixes, func(prefix string) bool {
		suffix, ok := strings.CutPrefix(name, prefix)
		return ok && slices.Contains(suffixes, suffix)
	})
}

// carries finds the caller's token under a name of the caller's own, as in
// `-token "$ADMIN"`. A secret such as "root" must not cost a command its HOME.
func carries(name, value, secret string) bool {
	if len(secret) >= distinctiveSecret {
		return strings.Contains(value, secret)
	}
	return secret != "" && value == secret && strings.Contains(strings.ToUpper(name), "TOKEN")
}

// carriesAuth is carries for the caller's basic authentication.
func carriesAuth(value string, auth *api.HttpBasicAuth) bool {
	if auth == nil || auth.Password == "" {
		return false
	}
	return value == auth.Username+":"+auth.Password || len(auth.Password) >= distinctiveSecret && strings.Contains(value, auth.Password)
}

func (e environment) setsToken() bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(e)), func(name string) bool { return isOneOf(name, tokenVariables) })
}

func (e environment) list() []string {
	pairs := make([]string, 0, len(e))
	for _, name := range slices.Sorted(maps.Keys(e)) {
		pairs = append(pairs, name+"="+e[name])
	}
	return pairs
}

// identityOf returns the variables that let a command act as a member's
// service. private is called for a directory only if there are files to copy.
func (r *runner) identityOf(m *member, askedForToken bool, private func() (string, error)) (environment, error) {
	env := environment{}
	if r.ShareTLS {
		if err := shareTLS(env, r.Agent, private); err != nil {
			return nil, err
		}
	}
	if len(env) > 0 && askedForToken && m.token == nil {
		r.warnOfOpenMesh.Do(func() {
			r.Log.Warn("sharing the TLS settings with ACLs off gives a task the agent's whole API: turn ACLs on, or use -share-ssl=false")
		})
	}
	if m.token != nil {
		env["CONSUL_HTTP_TOKEN"] = m.token.secret
	}
	return env, nil
}
