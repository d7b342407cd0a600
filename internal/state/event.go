package state

import (
	"fmt"

	"github.com/legate-mesh/legate/internal/model"
)

// eventRing is how many user events the cluster remembers.
const eventRing = 256

type eventTables struct {
	events table[*model.Event] // LTime
}

// EventsTopic covers the recent user events.
var EventsTopic = Topic{Kind: "events"}

func eventArea() area {
	return area{
		commands: []Command{new(FireEvent)},
		sections: []section{newSection("events", func(v *View) *table[*model.Event] { return &v.events }, nil)},
	}
}

// Events returns the recent user events, oldest first.
func (v *View) Events() []*model.Event { return v.events.list("") }

// FireEvent adds a valid event to the ring.
type FireEvent struct{ Event *model.Event }

func (*FireEvent) name() string { return "event.fire" }

func (c *FireEvent) apply(tx *txn) error {
	key := func(ltime uint64) string { return fmt.Sprintf("%016x", ltime) }
	c.Event.LTime = 1
	if events := tx.Events(); len(events) > 0 {
		c.Event.LTime = events[len(events)-1].LTime + 1
		if len(events) >= eventRing {
			tx.events.remove(tx, key(events[0].LTime))
		}
	}
	if c.Event.Filtered() {
		meantFor := c.Event.Audience()
		for _, n := range tx.Nodes() {
			if meantFor(n.Node, tx.NodeServices(n.Node)) {
				c.Event.Nodes = append(c.Event.Nodes, n.Node)
			}
		}
	}
	tx.events.put(tx, key(c.Event.LTime), c.Event)
	tx.touch(EventsTopic)
	return nil
}
