package autopilot

import (
	"slices"
	"time"

	"github.com/legate-mesh/legate/internal/consensus"
	"github.com/legate-mesh/legate/internal/model"
)

// Standing is what the leader knows of one server in Raft's configuration.
type Standing struct {
	consensus.Peer
	Server model.Server // zero if the roster does not have it
	Leader bool

	Healthy     bool
	StableSince time.Time // when Healthy last changed
}

// Report is the health of every server in Raft's configuration.
type Report struct{ Servers []Standing }

// Healthy reports whether every server is.
func (r Report) Healthy() bool {
	return !slices.ContainsFunc(r.Servers, func(s Standing) bool { return !s.Healthy })
}

// FailureTolerance returns how many more voters could fail without an outage.
func (r Report) FailureTolerance() int {
	healthy := r.count(func(s Standing) bool { return s.Voter && s.Healthy })
	return max(healthy-(r.voters()/2+1), 0)
}

func (r Report) voters() int { return r.count(func(s Standing) bool { return s.Voter }) }

func (r Report) count(match func(Standing) bool) (n int) {
	for _, s := range r.Servers {
		if match(s) {
			n++
		}
	}
	return n
}

func (r Report) find(id string) (Standing, bool) {
	for _, s := range r.Servers {
		if s.ID == id {
			return s, true
		}
	}
	return Standing{}, false
}

// sighting is the cluster at one moment, as its leader sees it.
type sighting struct {
	now    time.Time
	leader string
	peers  []consensus.Peer
	roster []model.Server
	config model.AutopilotConfig
}

// assess returns the report that follows previous.
func assess(seen sighting, previous Report) Report {
	// A follower is measured against where the leader was at the last look.
	// Under many writes it is always a round trip behind where the leader is.
	var report Report
	leader, _ := previous.find(seen.leader)
	for _, peer := range seen.peers {
		if peer.ID == seen.leader && leader.ID == "" {
			leader.Peer = peer
		}
	}
	for _, peer := range seen.peers {
		s := Standing{Peer: peer, Leader: peer.ID == seen.leader, StableSince: seen.now}
		if i := slices.IndexFunc(seen.roster, func(known model.Server) bool { return known.ID == peer.ID }); i >= 0 {
			s.Server = seen.roster[i]
		}
		s.Healthy = s.Server.Status == model.MemberAlive &&
			peer.Silence <= time.Duration(seen.config.LastContactThreshold) &&
			peer.LastTerm == leader.LastTerm &&
			leader.LastIndex-min(peer.LastIndex, leader.LastIndex) <= seen.config.MaxTrailingLogs
		if before, ok := previous.find(peer.ID); ok && before.Healthy == s.Healthy {
			s.StableSince = before.StableSince
		}
		report.Servers = append(report.Servers, s)
	}
	return report
}
