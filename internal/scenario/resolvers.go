package scenario

import "github.com/hashicorp/consul/api"

// resolvers are the scenarios about the choice of an instance.
func resolvers() []Scenario {
	return []Scenario{
		{
			Name:      "tcp-weights",
			Instances: []Instance{{ID: "api-1", Weight: 3}, {ID: "api-2"}},
			Calls:     []Call{{TCP: true, Times: 20, Want: Want{From: map[string]int{"api-1": 75, "api-2": 25}}}},
		},
		{
			Name:      "tcp-default-subset",
			Entries:   []string{versions},
			Instances: versioned(),
			Calls:     []Call{{TCP: true, Times: 6, Want: Want{From: only("api-1")}}},
		},
		{
			Name: "tcp-redirect",
			Entries: []string{`
				Kind = "service-resolver"
				Name = "api"
				Redirect { Service = "next" }`},
			Instances: []Instance{{ID: "api-1"}, {ID: "next-1", Service: "next"}},
			Calls:     []Call{{TCP: true, Times: 4, Want: Want{From: only("next-1")}}},
		},
		{
			Name: "tcp-failover",
			Entries: []string{`
				Kind = "service-resolver"
				Name = "api"
				ConnectTimeout = "7s"
				DefaultSubset = "well"
				Subsets = { well = { OnlyPassing = true } }
				Failover = { "*" = { Targets = [{ Service = "empty" }, { Service = "spare" }] } }`},
			Instances: []Instance{{ID: "api-1", Status: api.HealthWarning}, {ID: "spare-1", Service: "spare"}},
			Calls:     []Call{{TCP: true, Times: 4, Want: Want{From: only("spare-1")}}},
		},
		{
			Name: "tcp-override-skips-splitter",
			Entries: []string{speaks(Callee, "http"), versions, `
				Kind = "service-splitter"
				Name = "api"
				Splits = [{ Weight = 100, ServiceSubset = "v2" }]`},
			Instances:      versioned(),
			UpstreamConfig: map[string]any{"protocol": "tcp"},
			Calls:          []Call{{Times: 4, Want: Want{From: only("api-1")}}},
		},
		{
			Name: "http-hash",
			Entries: []string{speaks(Callee, "http"), `
				Kind = "service-resolver"
				Name = "api"
				LoadBalancer {
					Policy = "ring_hash"
					HashPolicies = [
						{ Field = "header", FieldValue = "x-user", Terminal = true },
						{ Field = "query_parameter", FieldValue = "user" },
					]
				}`},
			Instances: versioned(),
			Calls: []Call{
				{Header: map[string]string{"X-User": "ann"}, Times: 12, Want: Want{Sticky: true}},
				{Path: "/?user=bob", Times: 12, Want: Want{Sticky: true}},
			},
		},
		{
			Name: "http-ejection",
			Entries: []string{speaks(Callee, "http"), `
				Kind = "service-defaults"
				Name = "web"
				UpstreamConfig {
					Defaults { PassiveHealthCheck { MaxFailures = 2, BaseEjectionTime = "5m" } }
				}`},
			Instances: []Instance{{ID: "api-1"}, {ID: "api-2", Answers: 500}},
			Calls:     []Call{{Ignore: 4, Times: 10, Want: Want{From: only("api-1")}}},
		},
	}
}
