package model

import (
	"encoding/binary"
	"regexp"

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

// Reaches reports whether the event is meant for a node that runs services.
func (e *Event) Reaches(node string, services []*Service) bool {
	matches := func(filter, text string) bool {
		ok, _ := regexp.MatchString(filter, text)
		return ok
	}
	if e.NodeFilter != "" && !matches(e.NodeFilter, node) {
		return false
	}
	if e.ServiceFilter == "" {
		return true
	}
	for _, s := range services {
		if !matches(e.ServiceFilter, s.Service) {
			continue
		}
		if e.TagFilter == "" {
			return true
		}
		for _, tag := range s.Tags {
			if matches(e.TagFilter, tag) {
				return true
			}
		}
	}
	return false
}

// Index returns the index that Consul's client derives from the event's ID.
func (e *Event) Index() uint64 {
	id, _ := uuid.Parse(e.ID)
	return binary.BigEndian.Uint64(id[:8]) ^ binary.BigEndian.Uint64(id[8:])
}
