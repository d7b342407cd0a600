package ops

import "github.com/legate-mesh/legate/internal/acl"

// Rights is a caller's rights during one read. It notes each question and its
// answer, so that the result can go to anyone whose token answers them alike.
type Rights struct {
	authorizer *acl.Authorizer
	asked      map[acl.Permission]bool // nil when the result will not be shared
	private    bool
	filtered   bool
}

// RightsOf returns the Rights of a read whose result is not shared.
func RightsOf(authorizer *acl.Authorizer) *Rights { return &Rights{authorizer: authorizer} }

// Allows reports whether the caller has p.
func (r *Rights) Allows(p acl.Permission) bool {
	allowed := r.authorizer.Allows(p)
	if r.asked != nil {
		r.asked[p] = allowed
	}
	return allowed
}

// Require returns the denial of the first permission that the caller lacks, or nil.
func (r *Rights) Require(permissions ...acl.Permission) error {
	for _, p := range permissions {
		if !r.Allows(p) {
			return r.Authorizer().Require(p)
		}
	}
	return nil
}

// Keeps reports whether an item of a list stays, which takes every permission.
// If it does not, the answer is marked as filtered.
func (r *Rights) Keeps(permissions ...acl.Permission) bool {
	for _, p := range permissions {
		if !r.Allows(p) {
			r.filtered = true
			return false
		}
	}
	return true
}

// Filtered reports whether Keeps has dropped anything.
func (r *Rights) Filtered() bool { return r.filtered }

// Authorizer returns the caller's token itself. The result then goes to nobody else.
func (r *Rights) Authorizer() *acl.Authorizer {
	r.private = true
	return r.authorizer
}

// Keep returns the items for which keep is true, in a new slice that is never nil.
func Keep[T any](items []T, keep func(T) bool) []T {
	kept := make([]T, 0, len(items))
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
