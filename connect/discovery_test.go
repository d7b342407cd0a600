package connect

import (
	"testing"

	"github.com/hashicorp/consul/api"
)

func TestWeightFollowsHealth(t *testing.T) {
	weighted := api.AgentWeights{Passing: 10, Warning: 2}
	for _, tt := range []struct {
		weights api.AgentWeights
		check   api.HealthCheck
		want    int
	}{
		{weighted, api.HealthCheck{Status: api.HealthPassing}, 10},
		{weighted, api.HealthCheck{Status: api.HealthWarning}, 2},
		{weighted, api.HealthCheck{Status: api.HealthCritical}, 0},
		{weighted, api.HealthCheck{CheckID: api.NodeMaint, Status: api.HealthCritical}, 0},
		{api.AgentWeights{Passing: 3}, api.HealthCheck{Status: api.HealthWarning}, 0},
		{api.AgentWeights{}, api.HealthCheck{Status: api.HealthPassing}, 1},
	} {
		entry := &api.ServiceEntry{Node: &api.Node{}, Service: &api.AgentService{Weights: tt.weights}, Checks: api.HealthChecks{&tt.check}}
		if got := weightOf(entry); got != tt.want {
			t.Errorf("weights %v with a %s check: %d, want %d", tt.weights, tt.check.Status, got, tt.want)
		}
	}
}
