package state

import "github.com/legate-mesh/legate/internal/model"

// LeasedTokens returns every token that has a parent.
func (v *View) LeasedTokens() []*model.Token {
	return v.tokensAt(v.tokensByLink.list(compound(string(linkParent), "")))
}

// LeaseToken stores a token as the child of its Parent, unless it is there already.
type LeaseToken struct{ Token *model.Token }

func (*LeaseToken) name() string { return "acl.token.lease" }

func (c *LeaseToken) apply(tx *txn) error {
	parent := tx.Token(c.Token.Parent)
	if parent == nil || parent.Expired(tx.now) {
		return model.ErrUnknownToken
	}
	if old := tx.Token(c.Token.AccessorID); old != nil && old.Parent == parent.AccessorID {
		return nil
	}
	switch {
	case parent.Parent != "":
		return model.Denied("Permission denied: token with AccessorID '%s' is leased, and cannot make another: use the token that made it", parent.AccessorID)
	case len(tx.linkedDigests(linkParent, parent.AccessorID)) >= model.MaxLeasedTokens:
		return model.TooLarge("token with AccessorID '%s' has reached the fixed limit of %d leased tokens: use a second token", parent.AccessorID, model.MaxLeasedTokens)
	}
	// With an expiry of its own, it ends on time also where no leader can be heard.
	c.Token.ExpirationTime, c.Token.Local = parent.ExpirationTime, parent.Local
	return tx.createToken(c.Token)
}

// EndTokenLeases removes the leased tokens that still exist.
type EndTokenLeases struct{ Accessors []string }

func (*EndTokenLeases) name() string { return "acl.token.end-leases" }

func (c *EndTokenLeases) apply(tx *txn) error {
	for _, accessor := range c.Accessors {
		if token := tx.Token(accessor); token != nil && token.Parent != "" {
			tx.removeToken(SecretDigest(token.SecretID))
		}
	}
	return nil
}
