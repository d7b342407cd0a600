package model

import (
	"encoding/binary"
	"regexp"
	"slices"

	"github.com/google/uuid"
)

// Event is a user event. Its filters are regular expressions that say which
// agents see it.
type Event struct {
	ID            string
	Name          string
	Payload       []byte
	NodeFilter    string
	ServiceFilter string
	TagFilter     string
	Version       int
	LTime         uint64 // counts the cluster's events
	// Nodes is those that the filters matched when the event was fired.
	Nodes []string `cbor:"Nodes,omitempty" json:"-"`
}

// Validate checks an event that is about to be fired.
func (e *Event) Validate() error {
	switch {
	case e.Name == "":
		return Invalid("Missing name: fire the event at /v1/event/fire/NAME")
	case e.TagFilter != "" && e.ServiceFilter == "":
		return Invalid("Cannot provide tag filter without service filter: add ?service=")
	case len(e.Name)+len(e.Payload) > MaxEventSize:
		return TooLarge("user event exceeds the fixed limit of %d bytes for its name and payload: put the data in KV and send its key", MaxEventSize)
	}
	for _, filter := range [][2]string{{"node", e.NodeFilter}, {"service", e.ServiceFilter}, {"tag", e.TagFilter}} {
		if len(filter[1]) > MaxFilterLength {
			return Invalid("Invalid %s filter: longer than the fixed limit of %d bytes", filter[0], MaxFilterLength)
		}
		if _, err := regexp.Compile(filter[1]); err != nil {
			return Invalid("Invalid %s filter: %w", filter[0], err)
		}
	}
	return nil
}

// Filtered reports whether the event is meant for some nodes only.
func (e *Event) Filtered() bool { return e.NodeFilter != "" || e.ServiceFilter != "" }

// Audience returns the test of whether a valid event is meant for a node that runs services.
func (e *Event) Audience() func(node string, services []*Service) bool {
	matcher := func(filter string) func(string) bool {
		expression, err := regexp.Compile(filter)
		return func(text string) bool { return err == nil && expression.MatchString(text) }
	}
	isNode, isService, isTag := matcher(e.NodeFilter), matcher(e.ServiceFilter), matcher(e.TagFilter)
	wanted := func(s *Service) bool {
		return isService(s.Service) && (e.TagFilter == "" || slices.ContainsFunc(s.Tags, isTag))
	}
	return func(node string, services []*Service) bool {
		return isNode(node) && (e.ServiceFilter == "" || slices.ContainsFunc(services, wanted))
	}
}

// Reaches reports whether a fired event is for a node.
func (e *Event) Reaches(node string) bool { return !e.Filtered() || slices.Contains(e.Nodes, node) }

// Index returns the index that Consul's client derives from the event's ID.
func (e *Event) Index() uint64 {
	id, _ := uuid.Parse(e.ID)
	return binary.BigEndian.Uint64(id[:8]) ^ binary.BigEndian.Uint64(id[8:])
}
