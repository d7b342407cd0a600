package connect

import (
	"context"
	"fmt"
)

// An instance is one place where a service takes mesh connections.
type instance struct {
	node, id   string // as in the catalog
	address    string // host and port
	service    string // who must answer there
	datacenter string
	weight     int // at least 1
}

// An Instance is one healthy place where a target takes mesh connections. Values can be compared.
type Instance struct{ at instance }

// Key tells the instance from the others of its service, and is the same in every process.
func (i Instance) Key() string { return i.at.node + "/" + i.at.id + "@" + i.at.address }

// Weight is its share of the traffic, for the health that it is in. It is at least 1.
func (i Instance) Weight() int { return i.at.weight }

// Address returns its host and port.
func (i Instance) Address() string { return i.at.address }

func (i Instance) String() string { return fmt.Sprintf("instance %q on node %q", i.at.id, i.at.node) }

// A Listing is what is known of a target's instances at one moment.
type Listing struct {
	// Known is false until the agent has answered. Until then, Err may say why it has not.
	Known bool
	Err   error
	// Instances is shared: do not change it.
	Instances []Instance
	// Changed is closed when there is a newer listing.
	Changed <-chan struct{}
}

// Instances is for a program that chooses among the instances itself. It does not wait.
func (u *Upstream) Instances() Listing {
	known, changed := u.held.Get()
	return Listing{Known: known.pool != nil, Err: known.err, Instances: known.instances, Changed: changed}
}

// DialInstance connects to one instance of a [Listing]. protocols are offered in
// ALPN. It gives up at ctx's deadline, or after 10 s if there is none.
func (s *Service) DialInstance(ctx context.Context, to Instance, protocols ...string) (*Conn, error) {
	if err := s.Err(); err != nil {
		return nil, err
	}
	ctx, cancel := withDialDeadline(ctx)
	defer cancel()
	return s.dialInstance(ctx, to.at, protocols)
}
