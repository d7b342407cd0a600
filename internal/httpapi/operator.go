package httpapi

import (
	"net/http"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/ops/operator"
)

// OperatorRoutes returns the status, operator and snapshot routes. o is nil on a client.
func OperatorRoutes(o *operator.Operator, datacenter string) []Route {
	h := operatorHandlers{o, datacenter}
	const autopilotConfig = "/v1/operator/autopilot/configuration"
	return []Route{
		{Method: http.MethodGet, Path: "/v1/status/leader", Place: OnServer, Access: Public, Serve: h.leader},
		{Method: http.MethodGet, Path: "/v1/status/peers", Place: OnServer, Access: Public, Serve: h.peers},

		{Method: http.MethodGet, Path: "/v1/operator/raft/configuration", Place: ByConsistency, Access: Checked, Serve: h.raftConfiguration},
		{Method: http.MethodDelete, Path: "/v1/operator/raft/peer", Place: OnLeader, Access: Checked, Serve: h.removePeer},
		{Method: http.MethodPost, Path: "/v1/operator/raft/transfer-leader", Place: OnLeader, Access: Checked, Serve: h.transferLead},

		readRoute(autopilotConfig, Checked, h.autopilotConfig),
		{Method: http.MethodPut, Path: autopilotConfig, Place: OnLeader, Access: Checked, Serve: h.setAutopilotConfig},
		{Method: http.MethodGet, Path: "/v1/operator/autopilot/health", Place: OnLeader, Access: Checked, Serve: h.autopilotHealth},
		{Method: http.MethodGet, Path: "/v1/operator/autopilot/state", Place: OnLeader, Access: Checked, Serve: h.autopilotState},

		readRoute("/v1/operator/usage", Checked, h.usage),

		{Method: http.MethodGet, Path: "/v1/snapshot", Place: ByConsistency, Access: Checked, Serve: h.saveSnapshot},
		{Method: http.MethodPut, Path: "/v1/snapshot", Place: OnLeader, Access: Checked, Serve: h.restoreSnapshot, Streams: true},
	}
}

type operatorHandlers struct {
	operator   *operator.Operator
	datacenter string
}

func (h operatorHandlers) leader(r *Request) error {
	if !r.position.KnownLeader() { // a new leader is not named before it is ready to serve
		return r.JSON("")
	}
	return r.JSON(h.operator.Leader())
}

func (h operatorHandlers) peers(r *Request) error { return r.JSON(h.operator.Peers()) }

func (h operatorHandlers) raftConfiguration(r *Request) error {
	configuration, err := h.operator.RaftConfiguration(r.Caller)
	if err != nil {
		return err
	}
	return r.JSON(configuration)
}

func (h operatorHandlers) removePeer(r *Request) error {
	return h.operator.RemovePeer(r.Context(), r.Caller, r.Query.Get("id"), r.Query.Get("address"))
}

func (h operatorHandlers) transferLead(r *Request) error {
	if err := h.operator.TransferLead(r.Context(), r.Caller, r.Query.Get("id")); err != nil {
		return err
	}
	return r.JSON(api.TransferLeaderResponse{Success: true})
}

func (operatorHandlers) autopilotConfig(*Request) (ops.Read[*model.AutopilotConfig], error) {
	return operator.AutopilotConfig(), nil
}

func (h operatorHandlers) setAutopilotConfig(r *Request) error {
	var cas *uint64
	if r.Query.Has("cas") {
		index, err := r.Uint("cas")
		if err != nil {
			return err
		}
		cas = &index
	}
	config := model.DefaultAutopilotConfig() // for the fields that the body leaves out
	if err := r.Decode(&config); err != nil {
		return err
	}
	done, err := h.operator.SetAutopilotConfig(r.Context(), r.Caller, config, cas)
	if err != nil {
		return err
	}
	return r.JSON(done)
}

func (h operatorHandlers) autopilotHealth(r *Request) error {
	health, err := h.operator.Health(r.Caller)
	if err != nil {
		return err
	}
	if !health.Healthy {
		return r.JSONStatus(http.StatusTooManyRequests, health)
	}
	return r.JSON(health)
}

func (h operatorHandlers) autopilotState(r *Request) error {
	state, err := h.operator.State(r.Caller)
	if err != nil {
		return err
	}
	return r.JSON(state)
}

type usageReply struct{ Usage map[string]operator.Counts }

func (h operatorHandlers) usage(*Request) (ops.Read[usageReply], error) {
	return ops.Map(operator.Usage(), func(counts operator.Counts) (usageReply, error) {
		return usageReply{map[string]operator.Counts{h.datacenter: counts}}, nil
	}), nil
}

func (h operatorHandlers) saveSnapshot(r *Request) error {
	saved, err := h.operator.Snapshot(r.Context(), r.Caller, r.anyServer())
	if err != nil {
		return err
	}
	r.SetIndex(max(saved.Index, 1))
	r.Writer.Header().Set("Content-Type", "application/octet-stream")
	r.WriteHeader(http.StatusOK)
	return saved.Write(r.Writer)
}

func (h operatorHandlers) restoreSnapshot(r *Request) error {
	err := h.operator.Restore(r.Context(), r.Caller, r.HTTP.Body)
	if err != nil {
		r.drain()
	}
	return err
}
