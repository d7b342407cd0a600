package members

import (
	"cmp"
	"slices"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
)

// Listing is a member as any node may see it.
type Listing struct {
	Profile model.Profile      `cbor:"1,keyasint"` // without metadata
	Status  model.MemberStatus `cbor:"2,keyasint"`
}

func listingOf(profile model.Profile, status model.MemberStatus) Listing {
	profile.Node.Meta, profile.Node.TaggedAddresses, profile.Node.Locality = nil, nil, nil
	return Listing{Profile: profile, Status: status}
}

func listMembers(view *state.View) []Listing {
	var listings []Listing
	for _, m := range view.Members() {
		if m.Status != model.MemberAway {
			listings = append(listings, listingOf(m.Profile, m.Status))
		}
	}
	return listings
}

// merge adds to listings those of extra whose nodes it lacks, and sorts it by name.
func merge(listings []Listing, extra ...Listing) []Listing {
	for _, e := range extra {
		if !slices.ContainsFunc(listings, func(l Listing) bool { return l.Profile.Node.ID == e.Profile.Node.ID }) {
			listings = append(listings, e)
		}
	}
	slices.SortFunc(listings, func(a, b Listing) int { return cmp.Compare(a.Profile.Node.Node, b.Profile.Node.Node) })
	return listings
}

// notice is what a server tells every agent that is linked to it, whenever it changes.
type notice struct {
	Leaderless bool      `cbor:"1,keyasint,omitempty"`
	Servers    []Listing `cbor:"2,keyasint,omitempty"`

	// The rest is for other servers.
	Leaving  bool   `cbor:"3,keyasint,omitempty"`
	HasState bool   `cbor:"4,keyasint,omitempty"`
	Founder  string `cbor:"5,keyasint,omitempty"` // the server that it leaves the bootstrap to
}

// addresses returns the cluster addresses of the servers that are worth dialling.
func (n *notice) addresses() []string {
	var addresses []string
	for _, server := range n.Servers {
		if server.Status.InCatalog() {
			addresses = append(addresses, server.Profile.ClusterAddress())
		}
	}
	return addresses
}
