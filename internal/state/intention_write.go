package state

import (
	"slices"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/entry"
	"github.com/legate-mesh/legate/internal/model"
)

// IntentionRef names an intention under its destination, which is what the
// caller was authorized for: by ID or, with none, by its source.
type IntentionRef struct {
	Destination string
	ID          string `cbor:",omitempty"`
	Source      string `cbor:",omitempty"`
	Peer        string `cbor:",omitempty"`
}

func (r IntentionRef) matches(s *api.SourceIntention) bool {
	if r.ID != "" {
		return fold(s.LegacyID) == fold(r.ID)
	}
	return entry.SameSource(s, &api.SourceIntention{Name: r.Source, Peer: r.Peer})
}

// SetIntention writes one prepared source into its destination's entry. It
// edits the entry in the command, so that concurrent writers lose nothing.
type SetIntention struct {
	Destination string
	Source      *api.SourceIntention
	// Replaces, if set, names an intention that must exist, and whose ID the new one takes.
	Replaces *IntentionRef `cbor:",omitempty"`
	// Overwrite lets it take the place, and the ID, of an intention with the same names.
	Overwrite bool `cbor:",omitempty"`
}

func (*SetIntention) name() string { return "intention.set" }

func (c *SetIntention) apply(tx *txn) error {
	var previous *api.SourceIntention
	if c.Replaces != nil {
		if previous = tx.findSource(*c.Replaces); previous == nil {
			return model.NotFound("Cannot modify non-existent intention: '%s'", c.Replaces.ID)
		}
		if c.Replaces.Destination != c.Destination {
			if err := tx.removeSource(c.Replaces.Destination, previous); err != nil {
				return err
			}
		}
	}
	sources := tx.sourcesOf(c.Destination)
	if at := slices.IndexFunc(sources, func(s *api.SourceIntention) bool { return s != previous && entry.SameSource(s, c.Source) }); at >= 0 {
		if !c.Overwrite {
			return model.Refused("duplicate intention found: %s => %s exists; replace it (legate intention create -replace), or delete it first", c.Source.Name, c.Destination)
		}
		previous = sources[at]
	}
	if unchanged := c.inherit(previous, tx); unchanged && slices.Contains(sources, previous) {
		return nil
	}
	if at := slices.Index(sources, previous); at >= 0 {
		sources[at] = c.Source
	} else if sources = append(sources, c.Source); len(sources) > entry.MaxSources {
		return model.TooLarge("%q has the fixed limit of %d intentions toward it: use a wildcard source", c.Destination, entry.MaxSources)
	}
	return tx.putSources(c.Destination, sources)
}

// inherit gives the source its ID and times, and reports whether it then equals previous.
func (c *SetIntention) inherit(previous *api.SourceIntention, tx *txn) (unchanged bool) {
	s := c.Source
	if previous != nil {
		s.LegacyID, s.LegacyCreateTime, s.LegacyUpdateTime = previous.LegacyID, previous.LegacyCreateTime, previous.LegacyUpdateTime
		if sameJSON(s, previous) {
			return true
		}
	}
	if s.LegacyID != "" {
		s.LegacyUpdateTime = new(tx.now)
		if s.LegacyCreateTime == nil {
			s.LegacyCreateTime = s.LegacyUpdateTime
		}
	}
	return false
}

// DeleteIntention removes one source, and with the last its destination's
// entry. Removing what is not there succeeds.
type DeleteIntention struct{ Ref IntentionRef }

func (*DeleteIntention) name() string { return "intention.delete" }

func (c *DeleteIntention) apply(tx *txn) error {
	if source := tx.findSource(c.Ref); source != nil {
		return tx.removeSource(c.Ref.Destination, source)
	}
	return nil
}

// sourcesOf returns a copy of the list of a destination's sources.
func (v *View) sourcesOf(destination string) []*api.SourceIntention {
	if e := v.intentionsEntry(destination); e != nil {
		return slices.Clone(e.Sources)
	}
	return nil
}

func (v *View) findSource(ref IntentionRef) *api.SourceIntention {
	sources := v.sourcesOf(ref.Destination)
	if at := slices.IndexFunc(sources, ref.matches); at >= 0 {
		return sources[at]
	}
	return nil
}

func (tx *txn) removeSource(destination string, source *api.SourceIntention) error {
	return tx.putSources(destination, slices.DeleteFunc(tx.sourcesOf(destination), func(s *api.SourceIntention) bool { return s == source }))
}

func (tx *txn) putSources(destination string, sources []*api.SourceIntention) error {
	old := tx.Entry(api.ServiceIntentions, destination)
	if len(sources) == 0 {
		return tx.removeEntry(old)
	}
	e := api.ServiceIntentionsConfigEntry{Kind: api.ServiceIntentions, Name: destination}
	if old != nil {
		e = *tx.intentionsEntry(destination)
	}
	entry.SortSources(sources)
	e.Sources = sources
	return tx.replaceEntry(old, &e)
}
