package entries

import (
	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/intention"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/state"
)

var errNoIntention = model.NotFound("Intention not found")

// toSee returns the permission that decides whether the caller sees an
// intention, which either of its ends may.
func toSee(rights *ops.Rights, source, destination string, isLocal bool) acl.Permission {
	if own := acl.Intention.Read(source); isLocal && rights.Allows(own) {
		return own
	}
	return acl.Intention.Read(destination)
}

// Intentions reads those that the caller may see, in the order in which they are tried.
func Intentions() ops.Read[[]*api.Intention] {
	return ops.Read[[]*api.Intention]{
		Topic: state.IntentionsTopic,
		Fetch: func(view *state.View, rights *ops.Rights) ([]*api.Intention, error) {
			return ops.Keep(view.Intentions(), func(i *api.Intention) bool {
				return rights.Keeps(toSee(rights, i.SourceName, i.DestinationName, intention.IsLocal(i)))
			}), nil
		},
	}
}

// IntentionByID reads the intention with that ID.
func IntentionByID(id string) (ops.Read[*api.Intention], error) {
	return ops.Read[*api.Intention]{
		Topic: state.IntentionsTopic,
		Fetch: func(view *state.View, rights *ops.Rights) (*api.Intention, error) {
			i := view.IntentionByID(id)
			if i == nil {
				return nil, errNoIntention
			}
			return i, rights.Require(toSee(rights, i.SourceName, i.DestinationName, intention.IsLocal(i)))
		},
	}, checkID(id)
}

func checkID(id string) error {
	if !model.IsID(id) {
		return model.Invalid("Invalid intention ID %.80q: it must be a UUID of 36 characters", id)
	}
	return nil
}

// IntentionBetween reads the intention that has exactly these ends.
func IntentionBetween(pair Pair) ops.Read[*api.Intention] {
	return ops.Read[*api.Intention]{
		Topic: state.EntryTopic(api.ServiceIntentions, pair.Destination),
		Fetch: func(view *state.View, rights *ops.Rights) (*api.Intention, error) {
			if err := rights.Require(toSee(rights, pair.Source, pair.Destination, pair.Peer == "")); err != nil {
				return nil, err
			}
			i := view.IntentionBetween(pair.Source, pair.Peer, pair.Destination)
			if i == nil {
				return nil, errNoIntention
			}
			return i, nil
		},
	}
}

// Matches holds, under each name as it was asked for, the intentions that apply to it.
type Matches map[string][]*api.Intention

// maxMatchNames bounds one request's work: a match by source looks at every intention.
const maxMatchNames = 128

// Match reads the intentions that apply to services, as sources or as destinations.
func Match(by api.IntentionMatchType, names []string) (read ops.Read[Matches], err error) {
	find := (*state.View).IntentionsTo
	switch {
	case by == api.IntentionMatchSource:
		find = (*state.View).IntentionsFrom
	case by == "":
		return read, model.Invalid("required query parameter 'by' not set: use source or destination")
	case by != api.IntentionMatchDestination:
		return read, model.Invalid("'by' parameter must be one of 'source' or 'destination'")
	}
	if len(names) == 0 {
		return read, model.Invalid("required query parameter 'name' not set")
	}
	if len(names) > maxMatchNames {
		return read, model.Invalid("'name' is given %d times, over the fixed limit of %d", len(names), maxMatchNames)
	}
	services := make([]string, len(names))
	for i, name := range names {
		if services[i], err = serviceName("name", name); err != nil {
			return read, err
		}
	}
	read.Topic = state.IntentionsTopic
	if by == api.IntentionMatchDestination && len(services) == 1 {
		read.Topic = state.IntentionsToTopic(services[0]) // what a proxy watches, and a client holds
	}
	read.Fetch = func(view *state.View, rights *ops.Rights) (Matches, error) {
		matches := make(Matches, len(names))
		for i, service := range services {
			if err := rights.Require(acl.Intention.Read(service)); err != nil {
				return nil, err
			}
			matches[names[i]] = find(view, service)
		}
		return matches, nil
	}
	return read, nil
}
