package model

import (
	"encoding/json"
	"time"
)

// The built-in ACL objects.
const (
	ManagementPolicyID = "00000000-0000-0000-0000-000000000001"
	ReadOnlyPolicyID   = "00000000-0000-0000-0000-000000000002"
	AnonymousAccessor  = "00000000-0000-0000-0000-000000000002"
	AnonymousSecret    = "anonymous"
)

// ErrUnknownToken refuses a token that was never made, was deleted or has
// expired. Clients compare the whole text, so it carries no cure.
var ErrUnknownToken = Denied("ACL not found")

// ACLLink refers to a policy or a role. A request may give either field. Only
// the ID binds, so a rename keeps the link and a deletion ends it.
type ACLLink struct {
	ID   string
	Name string
}

// ServiceIdentity grants what a service needs to register, join the mesh and
// find its upstreams.
type ServiceIdentity struct {
	ServiceName string
	Datacenters []string `json:",omitempty"` // empty means all
}

// NodeIdentity grants what an agent needs to keep its node in the catalog.
type NodeIdentity struct {
	NodeName   string
	Datacenter string
}

// TemplatedPolicy is a built-in template with its variables filled in.
type TemplatedPolicy struct {
	TemplateName      string
	TemplateVariables *TemplateVariables `json:",omitempty"`
	Datacenters       []string           `json:",omitempty"` // empty means all
}

// TemplateVariables holds the one variable that templates take.
type TemplateVariables struct {
	Name string
}

// Grants is what a token or a role confers by itself.
type Grants struct {
	Policies          []ACLLink         `json:",omitempty"`
	ServiceIdentities []ServiceIdentity `json:",omitempty"`
	NodeIdentities    []NodeIdentity    `json:",omitempty"`
	TemplatedPolicies []TemplatedPolicy `json:",omitempty"`
}

// Empty reports whether g confers nothing.
func (g *Grants) Empty() bool {
	return len(g.Policies)+len(g.ServiceIdentities)+len(g.NodeIdentities)+len(g.TemplatedPolicies) == 0
}

// Token is a bearer credential. Its accessor names it in public; its secret is
// what requests carry.
type Token struct {
	AccessorID  string
	SecretID    string
	Name        string `json:",omitempty"`
	Description string
	Grants
	Roles          []ACLLink `json:",omitempty"`
	Local          bool
	AuthMethod     string     `json:",omitempty"` // set if it came from a login
	Parent         string     `json:",omitempty"` // set if it is leased: the accessor of the token that made it
	ExpirationTime *time.Time `json:",omitempty"`
	CreateTime     time.Time
	Hash           []byte
	Indexes
}

// Expired reports whether the token's time is up at now.
func (t *Token) Expired(now time.Time) bool {
	return t.ExpirationTime != nil && !now.Before(*t.ExpirationTime)
}

// Policy is a named set of rules.
type Policy struct {
	ID          string
	Name        string
	Description string
	Rules       string
	Datacenters []string `json:",omitempty"` // empty means all
	Hash        []byte
	Indexes
}

// Role is a named set of grants that tokens share.
type Role struct {
	ID          string
	Name        string
	Description string
	Grants
	Hash []byte
	Indexes
}

// AuthMethod is a way to trade another system's credential for a token.
type AuthMethod struct {
	Name            string
	Type            string
	DisplayName     string          `json:",omitempty"`
	Description     string          `json:",omitempty"`
	MaxTokenTTL     Duration        `json:",omitempty"` // zero: its tokens last until logout
	TokenLocality   string          `json:",omitempty"`
	TokenNameFormat string          `json:",omitempty"`
	Config          json.RawMessage `json:",omitempty"` // an object that package authn reads by Type
	Indexes
}

// BindType says what a binding rule's name refers to.
type BindType string

// The things that a binding rule can grant.
const (
	BindService         BindType = "service"
	BindNode            BindType = "node"
	BindRole            BindType = "role"
	BindPolicy          BindType = "policy"
	BindTemplatedPolicy BindType = "templated-policy"
)

// BindingRule grants something to the logins of an auth method that match its selector.
type BindingRule struct {
	ID          string
	Description string
	AuthMethod  string
	Selector    string
	BindType    BindType
	BindName    string
	BindVars    *TemplateVariables `json:",omitempty"`
	Indexes
}
