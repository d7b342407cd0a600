package routing

import (
	"cmp"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/hashicorp/consul/api"
)

// Envoy's pauses between tries.
const (
	basePause = 25 * time.Millisecond
	maxPause  = 250 * time.Millisecond
)

// grpcConditions has the gRPC status that each condition stands for.
var grpcConditions = map[string]string{"cancelled": "1", "deadline-exceeded": "4", "resource-exhausted": "8", "internal": "13", "unavailable": "14"}

// Retry says which failures of a request are tried again. The zero value says none.
type Retry struct {
	// Times bounds the tries after the first.
	Times      int
	conditions []string
	statuses   []uint32
}

func retryOf(to *api.ServiceRouteDestination) Retry {
	r := Retry{conditions: to.RetryOn, statuses: to.RetryOnStatusCodes}
	if to.RetryOnConnectFailure {
		r.conditions = append(slices.Clone(r.conditions), "connect-failure")
	}
	if len(r.conditions)+len(r.statuses) > 0 {
		r.Times = int(cmp.Or(to.NumRetries, 1))
	}
	return r
}

func (r Retry) on(conditions ...string) bool {
	return slices.ContainsFunc(conditions, func(c string) bool { return slices.Contains(r.conditions, c) })
}

// OnUnreachable is for a request that reached no application.
func (r Retry) OnUnreachable() bool { return r.on("connect-failure") || r.OnReset() }

// OnReset is for a request that was sent and got no answer.
func (r Retry) OnReset() bool { return r.on("reset", "5xx", "gateway-error") }

// OnAnswer looks at headers only, so it sees a gRPC status only if the call sent no message.
func (r Retry) OnAnswer(answer *http.Response) bool {
	status := answer.StatusCode
	switch {
	case slices.Contains(r.statuses, uint32(status)),
		status >= http.StatusInternalServerError && r.on("5xx"),
		status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout && r.on("gateway-error"),
		status == http.StatusConflict && r.on("retriable-4xx"),
		answer.Header["X-Envoy-Ratelimited"] != nil && r.on("envoy-ratelimited"):
		return true
	}
	code := answer.Header.Get("Grpc-Status")
	return code != "" && slices.ContainsFunc(r.conditions, func(c string) bool { return grpcConditions[c] == code })
}

// Pause returns how long to wait before a retry, of which the first is 1.
func Pause(retry int) time.Duration {
	return rand.N(min(basePause*(1<<min(retry, 4)-1), maxPause))
}
