package state

import (
	"slices"
	"time"

	"github.com/legate-mesh/legate/internal/model"
)

// joinTokenMemory is how long an expired token is kept, so that its refusal can say why.
const joinTokenMemory = 7 * 24 * time.Hour

// JoinToken returns the join token with an ID, or nil. It may be revoked.
func (v *View) JoinToken(id string) *model.JoinToken { return v.joinTokens.get(fold(id)) }

// JoinTokens returns the join tokens that are not revoked, the oldest first.
func (v *View) JoinTokens() []*model.JoinToken {
	tokens := slices.DeleteFunc(v.joinTokens.list(""), func(t *model.JoinToken) bool { return t.Revoked })
	slices.SortStableFunc(tokens, func(a, b *model.JoinToken) int { return a.CreateTime.Compare(b.CreateTime) })
	return tokens
}

// CreateJoinToken stores a join token, and forgets those that expired long ago.
type CreateJoinToken struct{ Token *model.JoinToken }

func (*CreateJoinToken) name() string { return "join-token.create" }

func (c *CreateJoinToken) apply(tx *txn) error {
	if tx.JoinToken(c.Token.ID) != nil {
		return model.Conflict("join token %s exists already: try again", c.Token.ID)
	}
	for _, t := range tx.joinTokens.list("") {
		if tx.now.Sub(t.ExpirationTime) > joinTokenMemory {
			tx.joinTokens.remove(tx, t.ID)
		}
	}
	tx.putJoinToken(c.Token)
	return nil
}

// RevokeJoinToken stops a token from admitting more nodes. Those that it has admitted stay.
type RevokeJoinToken struct{ ID string }

func (*RevokeJoinToken) name() string { return "join-token.revoke" }

func (c *RevokeJoinToken) apply(tx *txn) error {
	t := tx.JoinToken(c.ID)
	if t == nil {
		return model.NotFound("No join token has that ID: legate join-token list shows them")
	}
	revoked := *t
	revoked.Revoked = true
	tx.putJoinToken(&revoked)
	return nil
}

func (tx *txn) putJoinToken(t *model.JoinToken) {
	t.Indexes = tx.stamp(t.Indexes)
	tx.joinTokens.put(tx, t.ID, t)
	tx.touch(JoinTokensTopic)
}
