package members

import (
	"fmt"

	"github.com/legate-mesh/legate/internal/model"
)

// considerBootstrap starts the cluster if bootstrap_expect says that it falls to
// this server. It returns the server that this one leaves it to.
func (r *roster) considerBootstrap(all []known) (founder string) {
	founder, voters, err := planBootstrap(r.Profile(), all)
	if voters != nil {
		r.log.Info("found the expected servers; starting the cluster", "servers", len(voters))
		err = r.raft.Bootstrap(voters)
	}
	if r.bootstrap.Changed(err) && err != nil {
		r.log.Error("cannot start the cluster", "error", err)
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
