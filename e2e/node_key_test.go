package e2e

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/legate-mesh/legate/e2e/harness"
	"github.com/legate-mesh/legate/internal/link"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/relay"
	"github.com/legate-mesh/legate/internal/state"
)

// keyHolder is a client that has joined, and then sends whatever the test likes on its link.
type keyHolder struct {
	t       *testing.T
	dialer  *link.Dialer
	address link.Address
	profile model.Profile
	session *link.Session
}

func newKeyHolder(t *testing.T, server *harness.Agent) *keyHolder {
	t.Helper()
	token, err := link.ParseToken(joinToken(server))
	harness.Check(t, err)
	identity, err := link.NewIdentity(link.NewSeed())
	harness.Check(t, err)
	h := &keyHolder{t: t, address: token.Address, profile: model.Profile{
		Role: model.RoleClient, Node: model.Node{ID: model.NewID(), Node: "holder", Address: "127.0.0.1", Datacenter: "dc1"},
	}}
	h.dialer = &link.Dialer{Self: &link.Self{Identity: identity, Secrets: link.Secrets{Token: token}, Profile: func() model.Profile { return h.profile }}}
	conn, err := h.dial(link.ForLink)
	harness.Check(t, err)
	h.dialer.Secrets.Token = nil

	h.session = link.NewSession(conn, link.Peer{})
	var running sync.WaitGroup
	running.Go(func() {
		_ = h.session.Run(t.Context(), func(_ context.Context, _ link.Kind, s *link.Stream) { _, _ = io.Copy(io.Discard, s) })
	})
	t.Cleanup(running.Wait)
	return h
}

func (h *keyHolder) dial(purpose link.Purpose) (*link.Conn, error) {
	conn, _, err := h.dialer.Dial(h.t.Context(), h.address, func(*link.Remote) (link.Request, error) {
		return link.Request{Purpose: purpose, Returning: true}, nil
	})
	return conn, err
}

// want sends a request on the link, claiming to pass it on for a server.
func (h *keyHolder) want(status int, text, method, path string, body []byte) {
	h.t.Helper()
	request, err := http.NewRequestWithContext(h.t.Context(), method, "http://server"+path, bytes.NewReader(body))
	harness.Check(h.t, err)
	request.Header.Set("X-Legate-Origin", "name=server&server=true")
	response, err := (&http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return h.session.Open(link.KindRequest) },
	}).RoundTrip(request)
	harness.Check(h.t, err)
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	harness.Check(h.t, err)
	if response.StatusCode != status || !strings.Contains(string(answer), text) {
		h.t.Errorf("%s %s: %d %q, want %d with %q", method, path, response.StatusCode, answer, status, text)
	}
}

func keyCall[T any](h *keyHolder, status int, text, name string, request T) {
	h.t.Helper()
	body, err := state.Marshal(request)
	harness.Check(h.t, err)
	h.want(status, text, http.MethodPost, relay.CallPath+name, body)
}

func TestANodeKeyCanDoNoMoreThanLookAfterItsOwnNode(t *testing.T) {
	t.Parallel()
	// The server's default token must not stand in for a request that brings none.
	server := harness.Server(t, harness.Config{Name: "server", Token: memberRoot, HCL: memberACLs + `acl { tokens { default = "` + memberRoot + `" } }`})
	server.Put("/v1/kv/secret", "x").Want(http.StatusOK)
	h := newKeyHolder(t, server)

	h.profile.Node.Meta = map[string]string{"rack": "r1"}
	keyCall(h, http.StatusOK, "", "member.describe", h.profile)
	server.Get("/v1/catalog/node/holder").Want(http.StatusOK, `"rack":"r1"`)

	const denied = http.StatusForbidden
	h.want(denied, "key:read", http.MethodGet, "/v1/kv/secret", nil)
	h.want(denied, "acl:read", http.MethodGet, "/v1/acl/tokens", nil)
	h.want(denied, "acl:write", http.MethodPut, "/v1/join-token", nil)
	h.want(denied, "Permission denied", http.MethodGet, "/v1/snapshot", nil)
	h.want(denied, "node:write", http.MethodPut, "/v1/catalog/deregister", []byte(`{"Node":"server"}`))
	h.want(denied, "operator:write", http.MethodPut, "/v1/agent/force-leave/server?prune", nil)
	h.want(denied, "", http.MethodPut, "/v1/agent/leave?token="+memberRoot, nil)
	keyCall(h, denied, "service:write", "ca.sign", model.SignRequest{Service: "web"})
	keyCall(h, denied, "not a server", "member.admit", state.Admit{Profile: h.profile, Proof: model.ProofSecret})
	keyCall(h, denied, "not a server", "member.report", struct{}{})

	asServer, renamed := h.profile, h.profile
	asServer.Role, renamed.Node.Node = model.RoleServer, "server"
	keyCall(h, denied, "only itself", "member.describe", asServer)
	keyCall(h, denied, "only itself", "member.describe", renamed)
	for _, attempt := range []struct {
		profile model.Profile
		purpose link.Purpose
	}{{h.profile, link.ForRaft}, {asServer, link.ForRaft}, {asServer, link.ForLink}, {renamed, link.ForLink}} {
		h.profile = attempt.profile
		if _, err := h.dial(attempt.purpose); !link.IsRefusal(err) {
			t.Errorf("as the %s %q, a connection for purpose %d gave %v, want a refusal", h.profile.Role, h.profile.Node.Node, attempt.purpose, err)
		}
	}

	server.Do(http.MethodPost, relay.CallPath+"member.leave", "").Want(denied)
	server.Get(link.Route, "Origin: http://"+server.HTTPAddr(), "Upgrade: websocket", "Connection: Upgrade").Want(denied, "Origin")
	server.CLI("force-leave", "-prune", "holder").OK()
	harness.Eventually(t, "the link to be cut", func() error {
		select {
		case <-h.session.Done():
			return nil
		default:
			return errors.New("it is still up")
		}
	})
}
