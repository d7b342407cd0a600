package diagnose

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/apiclient"
)

// The checks of the agent's place in its cluster.

func (v *visit) link(ctx context.Context) []Finding {
	_, _, err := apiclient.Get[[]string](ctx, v.api, "/v1/status/peers", "")
	switch {
	case err != nil && strings.Contains(err.Error(), "No known Consul servers"):
		return []Finding{found(Failed, "this agent has no link to a server, so it answers only from what it holds").
			cure("check that the servers are up, and its retry_join or join token; its log names the cause: legate monitor")}
	case err != nil:
		return unchecked(err)
	}
	return []Finding{found(OK, "this agent is a server, or is linked to one")}
}

func (v *visit) quorum(ctx context.Context) []Finding {
	leader, _, err := apiclient.Get[string](ctx, v.api, "/v1/status/leader", "")
	if err != nil {
		return unchecked(err)
	}
	if leader == "" {
		return []Finding{found(Failed, "there is no leader, so nothing can be written").
			cure("start a majority of the servers, which legate operator raft list-peers -stale lists; a new cluster needs -bootstrap-expect of them")}
	}
	health, _, err := apiclient.Get[api.OperatorHealthReply](ctx, v.api, "/v1/operator/autopilot/health", "")
	if answer, ok := errors.AsType[api.StatusError](err); ok && answer.Code == http.StatusTooManyRequests {
		err = json.Unmarshal([]byte(answer.Body), &health) // an unhealthy cluster's answer
	}
	if err != nil {
		return unchecked(err)
	}
	var findings []Finding
	voters := 0
	for _, server := range health.Servers {
		if server.Voter {
			voters++
		}
		if !server.Healthy {
			findings = append(findings, found(Warning, "the server %s is down or behind", server.Name).
				cure("start it; if it is gone for good: legate force-leave %s", word(server.Name)))
		}
	}
	if health.FailureTolerance == 0 && (v.self == nil || !v.self.DebugConfig.DevMode) {
		findings = append(findings, found(Warning, "with %s, the loss of one more server stops all writes", count(voters, "voter")).
			cure("have three or five healthy servers: legate join-token create -role server"))
	}
	return orElse(findings, "%s leads %s, of which %d may fail", leader, count(voters, "voter"), health.FailureTolerance)
}

const (
	skewWarning = 5 * time.Second // well above the second to which a Date header is rounded
	skewFailure = time.Minute     // a new certificate is valid from this long ago
)

// clock compares Date headers. A relayed answer keeps that of the agent which made it.
func (v *visit) clock(ctx context.Context) (findings []Finding) {
	for _, clock := range []struct{ whose, path string }{{"the agent's", "/v1/agent/version"}, {"the leader's", idlePath}} {
		if leader, _, _ := apiclient.Get[string](ctx, v.api, "/v1/status/leader", ""); leader == "" && clock.path == idlePath {
			break
		}
		_, header, err := apiclient.Get[json.RawMessage](ctx, v.api, clock.path, "")
		theirs, dateErr := http.ParseTime(header.Get("Date"))
		if dateErr != nil {
			return append(findings, unchecked(errors.Join(err, errors.New("its answer has no date")))...)
		}
		if skew := time.Since(theirs).Abs(); skew > skewWarning {
			finding := found(Warning, "%s clock is %s off this machine's, which upsets certificates and expiry", clock.whose, skew.Round(time.Second))
			if skew > skewFailure {
				finding.Status = Failed
			}
			findings = append(findings, finding.cure("sync the clocks, on each machine: timedatectl set-ntp true"))
		}
	}
	return orElse(findings, "the clocks agree to within %s", skewWarning)
}

func (v *visit) disk(ctx context.Context) []Finding {
	if v.self != nil && v.self.DebugConfig.DataDir == "" {
		return []Finding{found(OK, "this agent keeps nothing on disk")}
	}
	host, _, err := apiclient.Get[struct{ Disk *struct{ Free uint64 } }](ctx, v.api, "/v1/agent/host", "")
	if err == nil && host.Disk == nil {
		err = errors.New("the agent cannot measure its disk")
	}
	if err != nil {
		return unchecked(err)
	}
	const mib = 1 << 20
	finding := found(OK, "the data directory's disk has %d MiB of free space", host.Disk.Free/mib)
	if host.Disk.Free < v.MinFreeBytes {
		finding = found(Warning, "the data directory's disk has only %d MiB of free space, and writes fail on a full one", host.Disk.Free/mib).
			cure("free some space, or move data_dir to a larger disk")
		if host.Disk.Free < v.MinFreeBytes/10 {
			finding.Status = Failed
		}
	}
	return []Finding{finding}
}
