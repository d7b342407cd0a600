package members

import (
	"fmt"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/telemetry"
)

// bootstrap carries out bootstrap_expect on a server that has no Raft state.
type bootstrap struct{ trouble telemetry.Trouble }

// consider starts the cluster if that falls to this server. It returns the
// server that this one leaves it to.
func (b *bootstrap) consider(s *Server, all []known) (founder string) {
	founder, voters, err := planBootstrap(s.Profile(), all)
	if voters != nil {
		s.log.Info("found the expected servers; starting the cluster", "servers", len(voters))
		err = s.Raft.Bootstrap(voters)
	}
	if b.trouble.Changed(err) && err != nil {
		s.log.Error("cannot start the cluster", "error", err)
	}
	return founder
}

// planBootstrap returns the voters if self should start the cluster now. all is
// sorted by ID, and includes self.
//
// Only one server starts it: the one with the lowest ID, and only when all that
// it has met name it too. So two sets of servers that overlap cannot each start one.
func planBootstrap(self model.Profile, all []known) (founder string, voters []string, err error) {
	if self.Expect == 0 || self.ReadReplica {
		return "", nil, nil
	}
	agreed := true
	for _, k := range all {
		id, isSelf := k.profile.Node.ID, k.profile.Node.ID == self.Node.ID
		switch {
		case !isSelf && !k.link.up:
			continue
		case k.link.notice.HasState:
			return "", nil, nil // its cluster will take this server in
		case k.profile.ReadReplica:
			continue
		case k.profile.Expect != 0 && k.profile.Expect != self.Expect:
			return "", nil, fmt.Errorf("the server %q has bootstrap_expect %d and this one has %d: make them the same",
				k.profile.Node.Node, k.profile.Expect, self.Expect)
		}
		voters = append(voters, id)
		if k.profile.Expect != 0 {
			if founder == "" {
				founder = id
			}
			agreed = agreed && (isSelf || k.link.notice.Founder == self.Node.ID)
		}
	}
	if founder != self.Node.ID || !agreed || len(voters) < self.Expect {
		voters = nil
	}
	return founder, voters, nil
}
