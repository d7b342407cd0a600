package operator

import (
	"context"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/autopilot"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/state"
)

// AutopilotConfig reads autopilot's configuration.
func AutopilotConfig() ops.Read[*model.AutopilotConfig] {
	return ops.Read[*model.AutopilotConfig]{
		Topic: state.AutopilotTopic,
		Fetch: func(view *state.View, rights *ops.Rights) (*model.AutopilotConfig, error) {
			if err := rights.Require(mayRead); err != nil {
				return nil, err
			}
			if config := view.Autopilot(); config != nil {
				return config, nil
			}
			return nil, model.ErrNoLeader // the first leader stores it
		},
	}
}

// SetAutopilotConfig replaces autopilot's configuration. With cas, it does so
// only if the stored one has that ModifyIndex, and reports whether it had.
func (o *Operator) SetAutopilotConfig(ctx context.Context, caller ops.Caller, config model.AutopilotConfig, cas *uint64) (bool, error) {
	if err := caller.Rights.Require(mayWrite); err != nil {
		return false, err
	}
	if err := config.Validate(); err != nil {
		return false, err
	}
	_, err := o.Node.Apply(ctx, &state.SetAutopilot{Config: config, CAS: cas})
	if model.KindOf(err) == model.KindConflict {
		return false, nil
	}
	return err == nil, err
}

// Health returns the servers' health, in the older of Consul's two shapes.
func (o *Operator) Health(caller ops.Caller) (api.OperatorHealthReply, error) {
	if err := caller.Rights.Require(mayRead); err != nil {
		return api.OperatorHealthReply{}, err
	}
	report := o.Pilot.Report()
	health := api.OperatorHealthReply{Healthy: report.Healthy(), FailureTolerance: report.FailureTolerance()}
	for _, standing := range report.Servers {
		s := describe(standing)
		health.Servers = append(health.Servers, api.ServerHealth{
			ID: s.ID, Name: s.Name, Address: s.Address, SerfStatus: s.NodeStatus, Version: s.Version,
			Leader: standing.Leader, Voter: standing.Voter, Healthy: s.Healthy, StableSince: s.StableSince,
			LastContact: s.LastContact, LastTerm: s.LastTerm, LastIndex: s.LastIndex,
		})
	}
	return health, nil
}

// State returns the servers' health, in the newer shape.
func (o *Operator) State(caller ops.Caller) (api.AutopilotState, error) {
	if err := caller.Rights.Require(mayRead); err != nil {
		return api.AutopilotState{}, err
	}
	report := o.Pilot.Report()
	result := api.AutopilotState{
		Healthy: report.Healthy(), FailureTolerance: report.FailureTolerance(), OptimisticFailureTolerance: report.FailureTolerance(),
		Leader: o.Node.ID(), Servers: map[string]api.AutopilotServer{},
	}
	for _, standing := range report.Servers {
		result.Servers[standing.ID] = describe(standing)
		if standing.Voter {
			result.Voters = append(result.Voters, standing.ID)
		} else if standing.Server.ReadReplica {
			result.ReadReplicas = append(result.ReadReplicas, standing.ID)
		}
	}
	return result, nil
}

func describe(s autopilot.Standing) api.AutopilotServer {
	server := api.AutopilotServer{
		ID: s.ID, Name: s.Server.Name, Address: s.Server.Address, Version: s.Server.Version, Meta: s.Server.Meta,
		NodeStatus: statusName(s.Server.Status), ReadReplica: s.Server.ReadReplica,
		Healthy: s.Healthy, StableSince: s.StableSince.UTC().Truncate(time.Second),
		LastContact: api.NewReadableDuration(s.Silence.Truncate(time.Microsecond)), LastTerm: s.LastTerm, LastIndex: s.LastIndex,
		Status: api.AutopilotServerNonVoter, NodeType: api.AutopilotTypeVoter,
	}
	if s.Leader {
		server.Status = api.AutopilotServerLeader
	} else if s.Voter {
		server.Status = api.AutopilotServerVoter
	}
	if s.Server.ReadReplica {
		server.NodeType = api.AutopilotTypeReadReplica
	}
	return server
}

func statusName(status model.MemberStatus) string {
	switch status {
	case model.MemberAlive:
		return "alive"
	case model.MemberFailed:
		return "failed"
	case model.MemberLeft:
		return "left"
	default:
		return "unknown"
	}
}
