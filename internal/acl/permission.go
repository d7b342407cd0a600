// Package acl decides whether a token may do something. It parses rules, merges
// them into an immutable Authorizer and explains a denial. It does no I/O.
package acl

import "fmt"

// Resource is a kind of thing that rules govern.
type Resource uint8

// The resources. Those before Operator have names; the rest are cluster-wide,
// and the name in a permission on them is ignored.
const (
	Key Resource = iota
	Node
	Service
	Intention // named by the destination service
	Session   // named by the session's node
	Agent     // named by the agent's node
	Event
	Query
	Operator
	Mesh
	Peering
	Keyring
	ACL
	resourceCount
)

var resourceNames = [resourceCount]string{
	"key", "node", "service", "intention", "session", "agent", "event", "query",
	"operator", "mesh", "peering", "keyring", "acl",
}

func (r Resource) String() string { return resourceNames[r] }

func (r Resource) named() bool { return r < Operator }

// Level is what a rule grants, or what a permission asks for. When two policies
// have a rule for the same name, the higher Level wins.
type Level uint8

// The levels. Each of Read, List and Write includes those before it.
const (
	noRule Level = iota
	Read
	List
	Write
	Deny
)

func (l Level) String() string { return [...]string{"none", "read", "list", "write", "deny"}[l] }

func (l Level) grants(wanted Level) bool { return l != Deny && l >= wanted }

// extent says which names a permission is about.
type extent uint8

const (
	oneName   extent = iota
	everyName        // every name that starts with the permission's
	someName         // at least one name
)

// Permission is one question for an Authorizer. It is comparable.
type Permission struct {
	resource Resource
	level    Level
	extent   extent
	name     string
}

// Read is the permission to read name. For Intention, the name "*" asks about
// any destination, since a wildcard intention concerns each of them.
func (r Resource) Read(name string) Permission {
	if r == Intention && name == "*" {
		return Permission{r, Read, someName, ""}
	}
	return r.on(Read, name)
}

// List is the permission to list the keys under prefix.
func (r Resource) List(prefix string) Permission { return r.on(List, prefix) }

// Write is the permission to write name. For Intention, the name "*" asks about
// every destination.
func (r Resource) Write(name string) Permission {
	if r == Intention && name == "*" {
		return r.WriteAll()
	}
	return r.on(Write, name)
}

// ReadTree is the permission to read every name that starts with prefix.
func (r Resource) ReadTree(prefix string) Permission { return Permission{r, Read, everyName, prefix} }

// WriteTree is the permission to write every name that starts with prefix.
func (r Resource) WriteTree(prefix string) Permission { return Permission{r, Write, everyName, prefix} }

// ReadAll is the permission to read every name.
func (r Resource) ReadAll() Permission { return r.ReadTree("") }

// WriteAll is the permission to write every name.
func (r Resource) WriteAll() Permission { return r.WriteTree("") }

// WriteAny is the permission to write at least one name.
func (r Resource) WriteAny() Permission { return Permission{r, Write, someName, ""} }

func (r Resource) on(level Level, name string) Permission {
	if !r.named() {
		name = ""
	}
	return Permission{r, level, oneName, name}
}

// String gives the permission as a denial names it: 'service:write' on "web".
func (p Permission) String() string {
	right := fmt.Sprintf("'%s:%s'", p.resource, p.level)
	switch {
	case !p.resource.named():
		return right
	case p.extent == someName:
		return fmt.Sprintf("%s on any %s", right, p.resource)
	case p.extent == everyName && p.name == "":
		return fmt.Sprintf("%s on every %s", right, p.resource)
	case p.extent == everyName:
		return fmt.Sprintf("%s on every %s under %.256q", right, p.resource, p.name)
	default:
		return fmt.Sprintf("%s on %.256q", right, p.name)
	}
}
