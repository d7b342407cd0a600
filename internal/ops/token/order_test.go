package token

import (
	"fmt"
	"testing"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
)

// Data that arrives after a change of rules is readable at once, so the rules must be too.
func TestRulesCountFromTheMomentThatTheyArrive(t *testing.T) {
	onBothRoles(t, func(t *testing.T, c *cluster, r resolver) {
		policy := c.putPolicy("", `key "none" { policy = "read" }`)
		must(c.PutRole(t.Context(), c.root, "", model.Role{Name: "r", Grants: model.Grants{Policies: []model.ACLLink{{ID: policy}}}}))
		feed := must(r.Follow(t.Context(), c.newToken(0, model.ACLLink{Name: "r"}).SecretID))
		defer feed.Release()
		for round := range 20 {
			key := fmt.Sprint(round)
			c.putPolicy(policy, fmt.Sprintf(`key %q { policy = "read" }`, key))
			if grant, _, err := feed.Current(); err != nil || !grant.Rights.Allows(acl.Key.Read(key)) {
				t.Fatalf("round %d: the token still has its old rules (%v)", round, err)
			}
		}
	})
}
