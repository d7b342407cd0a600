package autopilot

import (
	"time"

	"github.com/legate-mesh/legate/internal/model"
)

const (
	// A dead server's silence must last this long before it is removed.
	deadAfter = 5 * time.Second
	// Two voters survive no more than three of which one is dead, and they lose
	// the help of its return. So that step waits out a restart.
	smallCluster   = 3
	smallDeadAfter = 30 * time.Second
)

// action is a change to Raft's configuration. Its text is what the log says.
type action string

const (
	add        action = "added a server, with no vote yet"
	promote    action = "gave a server a vote"
	demote     action = "took a read replica's vote"
	removeLeft action = "removed a server that left"
	removeDead action = "removed a dead server"
)

type step struct {
	action action
	id     string
}

// plan returns the changes that bring Raft's configuration in line with the
// roster, in the order to make them.
func plan(seen sighting, report Report) []step {
	var steps []step
	for _, server := range seen.roster {
		if _, isPeer := report.find(server.ID); !isPeer && server.Status == model.MemberAlive {
			steps = append(steps, step{add, server.ID})
		}
	}
	voters := report.voters()
	for _, s := range report.Servers {
		stable := s.Healthy && seen.now.Sub(s.StableSince) >= time.Duration(seen.config.ServerStabilizationTime)
		switch {
		case s.Server.Status == model.MemberLeft && !s.Leader:
			steps = append(steps, step{removeLeft, s.ID})
			if s.Voter {
				voters--
			}
		case s.Voter && s.Server.ReadReplica && voters > 1:
			steps = append(steps, step{demote, s.ID})
			voters--
		case !s.Voter && !s.Server.ReadReplica && stable:
			steps = append(steps, step{promote, s.ID})
		}
	}
	if seen.config.CleanupDeadServers {
		steps = append(steps, cleanUp(report, voters, seen.config.MinQuorum)...)
	}
	return steps
}

// cleanUp returns the removals of dead servers from a cluster of so many voters.
func cleanUp(report Report, voters int, minQuorum uint) []step {
	var steps []step
	for _, s := range report.Servers {
		status := s.Server.Status
		if status == model.MemberAlive || status == model.MemberLeft || s.Silence < deadAfter {
			continue
		}
		if s.Voter {
			if uint(voters) <= minQuorum || voters <= smallCluster && s.Silence < smallDeadAfter {
				continue
			}
			voters--
		}
		steps = append(steps, step{removeDead, s.ID})
	}
	return steps
}
