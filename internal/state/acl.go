package state

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"

	"github.com/legate-mesh/legate/internal/model"
)

type aclTables struct {
	tokens           table[*model.Token] // digest of the secret
	tokensByAccessor table[string]       // accessor: digest
	tokensByLink     table[string]       // kind of link, target, accessor: digest
	tokensByExpiry   table[string]       // time, accessor: digest
	policies         table[*model.Policy]
	policiesByName   table[string] // name: ID
	roles            table[*model.Role]
	rolesByName      table[string] // name: ID
	authMethods      table[*model.AuthMethod]
	bindingRules     table[*model.BindingRule]
	aclBootstrap     table[uint64] // one row: the index of the last bootstrap
}

// The topics of the ACL lists.
var (
	TokensTopic       = Topic{Kind: "acl-tokens"}
	PoliciesTopic     = Topic{Kind: "acl-policies"}
	RolesTopic        = Topic{Kind: "acl-roles"}
	AuthMethodsTopic  = Topic{Kind: "acl-auth-methods"}
	BindingRulesTopic = Topic{Kind: "acl-binding-rules"}
)

const kindToken Kind = "acl-token"

// SecretDigest stands for a token's secret in keys and topics, which therefore
// give no secret away. It is not itself accepted as a token.
func SecretDigest(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// TokenTopic covers the token whose secret has that digest, with its roles and policies.
func TokenTopic(digest string) Topic { return Topic{Kind: kindToken, Name: digest} }

func aclArea() area {
	return area{
		commands: []Command{
			new(InitACL), new(BootstrapACL), new(CreateToken), new(UpdateToken), new(DeleteToken), new(ExpireTokens),
			new(LeaseToken), new(EndTokenLeases),
			new(PutPolicy), new(DeletePolicy), new(PutRole), new(DeleteRole),
			new(PutAuthMethod), new(DeleteAuthMethod), new(PutBindingRule), new(DeleteBindingRule),
		},
		sections: []section{
			newSection("acl-bootstrap", func(v *View) *table[uint64] { return &v.aclBootstrap }, nil),
			newSection("acl-policies", func(v *View) *table[*model.Policy] { return &v.policies },
				func(tx *txn, id string, p *model.Policy) error {
					tx.policiesByName.put(tx, fold(p.Name), id)
					return nil
				}),
			newSection("acl-roles", func(v *View) *table[*model.Role] { return &v.roles },
				func(tx *txn, id string, r *model.Role) error {
					tx.rolesByName.put(tx, fold(r.Name), id)
					return nil
				}),
			newSection("acl-tokens", func(v *View) *table[*model.Token] { return &v.tokens },
				func(tx *txn, digest string, t *model.Token) error {
					tx.indexToken(digest, t)
					return nil
				}),
			newSection("acl-auth-methods", func(v *View) *table[*model.AuthMethod] { return &v.authMethods }, nil),
			newSection("acl-binding-rules", func(v *View) *table[*model.BindingRule] { return &v.bindingRules }, nil),
		},
		topics: map[Kind]topicRule{kindToken: {
			exists:  func(v *View, digest string) bool { return v.TokenByDigest(digest) != nil },
			extract: extractToken,
		}},
	}
}

// extractToken copies what it takes to work out one token's rights. The secret
// stays behind: whoever should have it has it already.
func extractToken(from *View, to *txn, digest string) {
	if index := from.BootstrapIndex(); index != 0 {
		to.aclBootstrap.put(to, "", index)
	}
	token := from.TokenByDigest(digest)
	if token == nil {
		return
	}
	copyToken(from, to, digest, token)
	if parent := from.Token(token.Parent); parent != nil {
		// Under its accessor: a digest would let the child's holder test guesses at the parent's secret.
		copyToken(from, to, parent.AccessorID, parent)
		to.tokensByAccessor.put(to, fold(parent.AccessorID), parent.AccessorID)
	}
}

func copyToken(from *View, to *txn, key string, token *model.Token) {
	stripped := *token
	stripped.SecretID = ""
	to.tokens.put(to, key, &stripped)
	roles, policies := from.Expand(token)
	for _, role := range roles {
		to.roles.put(to, role.ID, role)
	}
	for _, policy := range policies {
		to.policies.put(to, policy.ID, policy)
	}
}

// contentHash returns the Hash field of an object, which is given with its Hash and Indexes empty.
func contentHash[T model.Token | model.Policy | model.Role](object T) []byte {
	sum := sha256.Sum256(must(json.Marshal(object)))
	return sum[:]
}

// BootstrapIndex returns the index at which the ACL system was last bootstrapped, or zero.
func (v *View) BootstrapIndex() uint64 { return v.aclBootstrap.get("") }

// InitACL makes the built-in objects where they are missing or out of date.
// Each new leader issues it.
type InitACL struct {
	Policies []*model.Policy
	// Management, if set, is the configured initial_management token. It is made
	// unless a token with its secret exists, and counts as the bootstrap.
	Management *model.Token
}

func (*InitACL) name() string { return "acl.init" }

func (c *InitACL) apply(tx *txn) error {
	for _, policy := range c.Policies {
		if old := tx.Policy(policy.ID); old != nil {
			if old.Rules == policy.Rules {
				continue
			}
			policy.Name, policy.Description = old.Name, old.Description
		}
		tx.putPolicy(policy)
	}
	if tx.Token(model.AnonymousAccessor) == nil {
		tx.putToken(&model.Token{
			AccessorID: model.AnonymousAccessor, SecretID: model.AnonymousSecret,
			Description: "Anonymous Token", CreateTime: tx.now,
		})
	}
	if c.Management == nil || tx.TokenByDigest(SecretDigest(c.Management.SecretID)) != nil {
		return nil
	}
	if tx.BootstrapIndex() == 0 {
		tx.aclBootstrap.put(tx, "", tx.index)
	}
	return tx.createToken(c.Management)
}

// BootstrapACL makes the first management token. It works once, and again only
// with the index of the last bootstrap, which an operator puts on the leader's disk.
type BootstrapACL struct {
	Token      *model.Token
	ResetIndex uint64
}

func (*BootstrapACL) name() string { return "acl.bootstrap" }

func (c *BootstrapACL) apply(tx *txn) error {
	if err := tx.CanBootstrap(c.ResetIndex); err != nil {
		return err
	}
	tx.aclBootstrap.put(tx, "", tx.index)
	return tx.createToken(c.Token)
}

// CanBootstrap says why a BootstrapACL with resetIndex would be refused, if it would.
func (v *View) CanBootstrap(resetIndex uint64) error {
	last := v.BootstrapIndex()
	if last == 0 || last == resetIndex {
		return nil
	}
	// Scripts take the index from the end of this text, so the cure is left to the CLI.
	reason := fmt.Sprintf("ACL bootstrap no longer allowed (reset index: %d)", last)
	if resetIndex != 0 {
		reason = fmt.Sprintf("Invalid bootstrap reset index (specified %d, reset index: %d)", resetIndex, last)
	}
	return model.Denied("Permission denied: %s", reason)
}
