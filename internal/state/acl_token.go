package state

import (
	"fmt"
	"slices"
	"time"

	"github.com/legate-mesh/legate/internal/model"
)

// TokenLink is a way in which tokens refer to something.
type TokenLink string

// The links by which tokens can be listed.
const (
	LinkPolicy     TokenLink = "policy"  // by ID
	LinkRole       TokenLink = "role"    // by ID
	LinkAuthMethod TokenLink = "method"  // by name
	LinkService    TokenLink = "service" // by the name in a service identity

	linkParent TokenLink = "parent" // by accessor
)

// maxExpiryBatch keeps one ExpireTokens from holding up the log.
const maxExpiryBatch = 4096

// TokenByDigest returns the token whose secret has that SecretDigest, or nil.
// Like the other readers of tokens, it does not look at expiry.
func (v *View) TokenByDigest(digest string) *model.Token { return v.tokens.get(digest) }

// Token returns the token with that accessor, or nil.
func (v *View) Token(accessor string) *model.Token {
	return v.tokens.get(v.tokensByAccessor.get(fold(accessor)))
}

// Tokens returns every token, by accessor.
func (v *View) Tokens() []*model.Token { return v.tokensAt(v.tokensByAccessor.list("")) }

// LinkedTokens returns the tokens that refer to target, by accessor.
func (v *View) LinkedTokens(link TokenLink, target string) []*model.Token {
	return v.tokensAt(v.linkedDigests(link, target))
}

func (v *View) linkedDigests(link TokenLink, target string) []string {
	return v.tokensByLink.list(compound(string(link), fold(target), ""))
}

func (v *View) tokensAt(digests []string) []*model.Token {
	tokens := make([]*model.Token, len(digests))
	for i, digest := range digests {
		tokens[i] = v.tokens.get(digest)
	}
	return tokens
}

// NextExpiry returns when the first token expires, if any does.
func (v *View) NextExpiry() (time.Time, bool) {
	for _, digest := range v.tokensByExpiry.scan("") {
		return *v.tokens.get(digest).ExpirationTime, true
	}
	return time.Time{}, false
}

// Expand returns a token's roles, and the policies that it has itself or through them.
func (v *View) Expand(token *model.Token) (roles []*model.Role, policies []*model.Policy) {
	links := slices.Clone(token.Policies)
	for _, link := range token.Roles {
		if role := v.Role(link.ID); role != nil {
			roles, links = append(roles, role), append(links, role.Policies...)
		}
	}
	seen := make(map[string]bool, len(links))
	for _, link := range links {
		if policy := v.Policy(link.ID); policy != nil && !seen[link.ID] {
			policies, seen[link.ID] = append(policies, policy), true
		}
	}
	return roles, policies
}

// ShowToken returns a copy of token whose links have today's names, without
// those to what has been deleted.
func (v *View) ShowToken(token *model.Token) *model.Token {
	shown := *token
	shown.Policies = currentLinks(token.Policies, v.policyLink)
	shown.Roles = currentLinks(token.Roles, v.roleLink)
	return &shown
}

// CreateToken stores a new token, whose links may be given by name.
type CreateToken struct {
	Token *model.Token
	// TTL, if set, makes the token expire that long after it is made.
	TTL time.Duration `cbor:",omitempty"`
	// MethodIndex, for a login, is the ModifyIndex of the auth method that
	// vouched. The token is refused if the method has changed or gone since.
	MethodIndex uint64 `cbor:",omitempty"`
}

func (*CreateToken) name() string { return "acl.token.create" }

func (c *CreateToken) apply(tx *txn) error {
	if c.MethodIndex != 0 {
		if method := tx.AuthMethod(c.Token.AuthMethod); method == nil || method.ModifyIndex != c.MethodIndex {
			return model.Refused("auth method %q changed during the login: log in again", c.Token.AuthMethod)
		}
	}
	if c.TTL != 0 {
		c.Token.ExpirationTime = new(tx.now.Add(c.TTL))
	}
	return tx.createToken(c.Token)
}

func (tx *txn) createToken(token *model.Token) error {
	// An accessor is public, so it must never be some token's secret as well.
	for _, id := range []struct{ field, value string }{{"AccessorID", token.AccessorID}, {"SecretID", token.SecretID}} {
		if tx.Token(id.value) != nil || tx.TokenByDigest(SecretDigest(id.value)) != nil {
			return model.Refused("Invalid Token: %s is already in use", id.field)
		}
	}
	if err := tx.linkToken(token); err != nil {
		return err
	}
	token.CreateTime = tx.now
	tx.putToken(token)
	return nil
}

// UpdateToken replaces a token's name, description and grants. The rest is fixed for life.
type UpdateToken struct{ Token *model.Token }

func (*UpdateToken) name() string { return "acl.token.update" }

func (c *UpdateToken) apply(tx *txn) error {
	old := tx.Token(c.Token.AccessorID)
	if old == nil || old.Expired(tx.now) {
		return model.NotFound("Cannot find token %q", c.Token.AccessorID)
	}
	token := *old
	token.Name, token.Description = c.Token.Name, c.Token.Description
	token.Grants, token.Roles = c.Token.Grants, c.Token.Roles
	if err := tx.linkToken(&token); err != nil {
		return err
	}
	tx.putToken(&token)
	return nil
}

func (tx *txn) linkToken(token *model.Token) (err error) {
	if token.Policies, err = resolveLinks("policy", token.Policies, tx.policyLink); err != nil {
		return err
	}
	token.Roles, err = resolveLinks("role", token.Roles, tx.roleLink)
	return err
}

// DeleteToken removes a token, if it is there.
type DeleteToken struct{ Accessor string }

func (*DeleteToken) name() string { return "acl.token.delete" }

func (c *DeleteToken) apply(tx *txn) error {
	if c.Accessor == model.AnonymousAccessor {
		return model.Invalid("Delete operation not permitted on the anonymous token: remove its policies instead")
	}
	tx.removeToken(tx.tokensByAccessor.get(fold(c.Accessor)))
	return nil
}

// ExpireTokens removes a batch of the tokens whose time is up.
type ExpireTokens struct{}

func (*ExpireTokens) name() string { return "acl.token.expire" }

func (*ExpireTokens) apply(tx *txn) error {
	var due []string
	for _, digest := range tx.tokensByExpiry.scan("") {
		if len(due) == maxExpiryBatch || !tx.tokens.get(digest).Expired(tx.now) {
			break
		}
		due = append(due, digest)
	}
	for _, digest := range due {
		tx.removeToken(digest)
	}
	return nil
}

func (tx *txn) putToken(token *model.Token) {
	digest := SecretDigest(token.SecretID)
	var previous model.Indexes
	if old := tx.tokens.get(digest); old != nil {
		previous = old.Indexes
		tx.unindexToken(old)
	}
	token.Hash = contentHash(model.Token{
		Name: token.Name, Description: token.Description, Grants: token.Grants, Roles: token.Roles, Local: token.Local,
	})
	token.Indexes = tx.stamp(previous)
	tx.tokens.put(tx, digest, token)
	tx.indexToken(digest, token)
	tx.touch(TokensTopic)
	tx.touchRights(digest)
}

// touchRights tells a token's holders that its rights may differ, and those of the tokens that it leased.
func (tx *txn) touchRights(digest string) {
	tx.touch(TokenTopic(digest))
	for _, child := range tx.linkedDigests(linkParent, tx.tokens.get(digest).AccessorID) {
		tx.touch(TokenTopic(child))
	}
}

func (tx *txn) removeToken(digest string) {
	if token := tx.tokens.get(digest); token != nil {
		tx.tokens.remove(tx, digest)
		tx.unindexToken(token)
		tx.touch(TokensTopic, TokenTopic(digest))
		for _, child := range tx.linkedDigests(linkParent, token.AccessorID) {
			tx.removeToken(child)
		}
	}
}

// touchLinkedTokens tells the holders of the tokens that refer to target that their rights may differ.
func (tx *txn) touchLinkedTokens(link TokenLink, target string) {
	digests := tx.linkedDigests(link, target)
	for _, digest := range digests {
		tx.touchRights(digest)
	}
	if len(digests) > 0 {
		tx.touch(TokensTopic) // the list shows the links' names
	}
}

func (tx *txn) indexToken(digest string, token *model.Token) {
	tx.tokensByAccessor.put(tx, fold(token.AccessorID), digest)
	for _, key := range tokenLinkKeys(token) {
		tx.tokensByLink.put(tx, key, digest)
	}
	if token.ExpirationTime != nil {
		tx.tokensByExpiry.put(tx, tokenExpiryKey(token), digest)
	}
}

func (tx *txn) unindexToken(token *model.Token) {
	tx.tokensByAccessor.remove(tx, fold(token.AccessorID))
	for _, key := range tokenLinkKeys(token) {
		tx.tokensByLink.remove(tx, key)
	}
	if token.ExpirationTime != nil {
		tx.tokensByExpiry.remove(tx, tokenExpiryKey(token))
	}
}

func tokenLinkKeys(token *model.Token) []string {
	var keys []string
	add := func(link TokenLink, target string) {
		keys = append(keys, compound(string(link), fold(target), fold(token.AccessorID)))
	}
	for _, link := range token.Policies {
		add(LinkPolicy, link.ID)
	}
	for _, link := range token.Roles {
		add(LinkRole, link.ID)
	}
	for _, identity := range token.ServiceIdentities {
		add(LinkService, identity.ServiceName)
	}
	if token.AuthMethod != "" {
		add(LinkAuthMethod, token.AuthMethod)
	}
	if token.Parent != "" {
		add(linkParent, token.Parent)
	}
	return keys
}

func tokenExpiryKey(token *model.Token) string {
	at := *token.ExpirationTime
	return compound(fmt.Sprintf("%016x%08x", at.Unix(), at.Nanosecond()), token.AccessorID)
}
