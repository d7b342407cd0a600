package state

import (
	"reflect"
	"time"

	"github.com/legate-mesh/legate/internal/model"
)

// caTables each hold one row, under the empty key. They are apart so that the
// extract for client agents cannot carry the key.
type caTables struct {
	caRoots   table[model.CARoots]
	caPrivate table[model.CAPrivate]
}

var (
	// RootsTopic covers the trust domain, the trusted roots and whether the mesh is on.
	RootsTopic = Topic{Kind: "ca-roots"}
	// CATopic covers the whole CA: the roots, the settings and the key.
	CATopic = Topic{Kind: "ca"}
)

func caArea() area {
	return area{
		commands: []Command{new(SetCA)},
		sections: []section{
			newSection("ca-roots", func(v *View) *table[model.CARoots] { return &v.caRoots }, nil),
			newSection("ca-private", func(v *View) *table[model.CAPrivate] { return &v.caPrivate }, nil),
		},
		topics: map[Kind]topicRule{
			RootsTopic.Kind: {
				extract: func(from *View, to *txn, _ string) { to.caRoots.put(to, "", from.Roots()) },
				redact:  public,
			},
		},
		// Whether the mesh is on comes from the running servers' configuration.
		keep: func(restored *txn, running *View) {
			if roots := restored.Roots(); roots.Disabled != running.Roots().Disabled {
				roots.Disabled = !roots.Disabled
				restored.caRoots.put(restored, "", roots)
			}
		},
	}
}

// Roots returns the public side of the CA.
func (v *View) Roots() model.CARoots { return v.caRoots.get("") }

// MeshError returns why the mesh cannot be used, or nil. It reads RootsTopic.
func (v *View) MeshError() error { return v.Roots().Err() }

// CAPrivate returns the CA's settings and key.
func (v *View) CAPrivate() model.CAPrivate { return v.caPrivate.get("") }

// SetCA replaces the CA, if it has not changed since the index Seen of CATopic.
type SetCA struct {
	Seen    uint64
	Public  model.CARoots
	Private model.CAPrivate
}

func (*SetCA) name() string { return "ca.set" }

// After a rotation the leader signs about one leaf for each instance, at this pace.
const (
	renewalSpacing = time.Millisecond
	maxRenewWithin = time.Minute
)

func (c *SetCA) apply(tx *txn) error {
	if tx.Index(CATopic) != c.Seen {
		return model.Conflict("the CA changed meanwhile: try again")
	}
	old := tx.Roots()
	if active := c.Public.Active(); active != nil && active.CreateIndex == 0 {
		active.Indexes = tx.stamp(model.Indexes{})
		active.RenewWithin = min(time.Duration(tx.services.len())*renewalSpacing, maxRenewWithin)
		for _, root := range c.Public.Roots {
			if old.Active() != nil && root.ID == old.Active().ID {
				root.Indexes = tx.stamp(root.Indexes)
			}
		}
	}
	if !reflect.DeepEqual(old, c.Public) {
		tx.caRoots.put(tx, "", c.Public)
		tx.touch(RootsTopic)
		tx.meshSawRoots(old, c.Public)
	}
	c.Private.Indexes = tx.stamp(tx.CAPrivate().Indexes)
	tx.caPrivate.put(tx, "", c.Private)
	tx.touch(CATopic)
	return nil
}
