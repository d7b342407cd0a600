package httpapi

import (
	"net/http"
	"strconv"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/link"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/ops/cluster"
)

// MemberRoutes returns the routes of membership. tokens is nil on a client. door serves the link.
func MemberRoutes(m *cluster.Membership, tokens *cluster.JoinTokens, door http.Handler) []Route {
	h := memberHandlers{m, tokens}
	return []Route{
		{Method: http.MethodGet, Path: "/v1/agent/members", Place: OnAgent, Access: Filtered, Serve: h.list},
		{Method: http.MethodPut, Path: "/v1/agent/join/", Place: OnAgent, Access: Checked, Serve: h.join},
		{Method: http.MethodPut, Path: "/v1/agent/leave", Place: OnAgent, Access: Checked, Serve: h.leave},
		{Method: http.MethodPut, Path: "/v1/agent/force-leave/", Place: OnLeader, Access: Checked, Serve: h.forceLeave},
		{Method: http.MethodGet, Path: "/v1/agent/ready", Place: OnAgent, Access: Public, Serve: h.ready},
		{Method: http.MethodHead, Path: "/v1/agent/ready", Place: OnAgent, Access: Public, Serve: h.ready},

		{Method: http.MethodPut, Path: "/v1/join-token", Place: OnLeader, Access: Checked, Serve: h.createToken},
		{Method: http.MethodDelete, Path: "/v1/join-token/", Place: OnLeader, Access: Checked, Serve: h.revokeToken},
		readRoute("/v1/join-tokens", Checked, func(*Request) (ops.Read[[]*model.JoinToken], error) { return cluster.ListJoinTokens(), nil }),

		// The link authenticates itself, inside the WebSocket.
		{Method: http.MethodGet, Path: link.Route, Place: OnAgent, Access: Public, Serve: func(r *Request) error {
			door.ServeHTTP(r.Writer, r.HTTP)
			return nil
		}},
	}
}

type memberHandlers struct {
	membership *cluster.Membership
	tokens     *cluster.JoinTokens
}

func (h memberHandlers) list(r *Request) error {
	wan, err := r.Bool("wan")
	if err != nil {
		return err
	}
	if segment := r.Query.Get("segment"); segment != "" && segment != api.AllSegments {
		return model.Invalid("Network segments are not supported: leave out ?segment")
	}
	rights := ops.RightsOf(r.Caller.Rights)
	listed := []*api.AgentMember{}
	for _, l := range h.membership.Members(r.Context(), rights) {
		member := AgentMember(l.Profile, l.Status)
		if wan { // the servers of the one datacenter
			if !member.IsConsulServer() {
				continue
			}
			member.Name += "." + l.Profile.Node.Datacenter
		}
		listed = append(listed, member)
	}
	if listed, err = filterList(r.Query.Get("filter"), listed); err != nil {
		return err
	}
	if rights.Filtered() {
		r.SetFiltered()
	}
	return r.JSON(listed)
}

// AgentMember shows an agent as Consul's gossip would, with the tags and the
// protocol versions that its clients read.
func AgentMember(p model.Profile, status model.MemberStatus) *api.AgentMember {
	tags := map[string]string{
		"id": p.Node.ID, "dc": p.Node.Datacenter, "role": "node", "segment": "",
		"build": p.APIVersion + ":legate", "legate": p.Version, "vsn": "2", "vsn_min": "2", "vsn_max": "3",
	}
	if p.Role == model.RoleServer {
		tags["role"], tags["port"], tags["raft_vsn"] = api.MemberTagValueRoleServer, strconv.Itoa(int(p.ServerPort)), "3"
		tags[api.MemberTagKeyACLMode] = string(api.ACLModeDisabled)
		if p.ACLs {
			tags[api.MemberTagKeyACLMode] = string(api.ACLModeEnabled)
		}
		if p.Expect > 0 {
			tags[api.MemberTagKeyBootstrapExpect] = strconv.Itoa(p.Expect)
		}
		if p.ReadReplica {
			tags[api.MemberTagKeyReadReplica] = api.MemberTagValueReadReplica
		}
	}
	return &api.AgentMember{
		Name: p.Node.Node, Addr: p.Node.Address, Port: p.ClusterPort, Tags: tags, Status: int(status),
		ProtocolMin: 1, ProtocolMax: 5, ProtocolCur: 2, DelegateMin: 2, DelegateMax: 5, DelegateCur: 4,
	}
}

func (h memberHandlers) join(r *Request) error {
	address, err := r.Name("address")
	if err != nil {
		return err
	}
	if wan, err := r.Bool("wan"); err != nil {
		return err
	} else if wan {
		return model.Invalid("WAN federation is not supported: a Legate cluster is one datacenter, and nodes anywhere can join it with a join token")
	}
	return h.membership.Join(r.Context(), r.Caller, address)
}

func (h memberHandlers) leave(r *Request) error { return h.membership.Leave(r.Context(), r.Caller) }

func (h memberHandlers) forceLeave(r *Request) error {
	name, err := r.Name("node name")
	if err != nil {
		return err
	}
	prune, err := r.Bool("prune")
	if err != nil {
		return err
	}
	return h.membership.ForceLeave(r.Context(), r.Caller, name, prune)
}

func (h memberHandlers) ready(r *Request) error {
	if err := h.membership.Ready(); err != nil {
		r.Text(http.StatusServiceUnavailable, err.Error())
	} else {
		r.Text(http.StatusOK, "ready")
	}
	return nil
}

func (h memberHandlers) createToken(r *Request) error {
	var request model.JoinTokenRequest
	body, err := r.Body()
	if err == nil && len(body) > 0 {
		err = r.Decode(&request)
	}
	if err != nil {
		return err
	}
	issued, err := h.tokens.Create(r.Context(), r.Caller, request)
	if err != nil {
		return err
	}
	r.Note("join_token", issued.ID)
	return r.JSON(issued)
}

func (h memberHandlers) revokeToken(r *Request) error {
	id, err := r.Name("join token ID")
	if err != nil {
		return err
	}
	if err := h.tokens.Revoke(r.Context(), r.Caller, id); err != nil {
		return err
	}
	return r.JSON(true)
}
