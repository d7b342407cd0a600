package state

import "maps"

// area is one subject's part of the schema.
type area struct {
	// commands holds a pointer to a zero value of each of the area's commands.
	commands []Command
	// sections lists the tables that a snapshot stores, in the order they load.
	sections []section
	// topics holds the kinds of topic that need more than a mark.
	topics map[Kind]topicRule
	// keep, if set, carries what outlives a restore over from the running state.
	keep func(restored *txn, running *View)
}

// schema gathers the areas. It is filled in init because they refer back to it.
var schema struct {
	commands map[string]func() Command
	sections []section
	topics   map[Kind]topicRule
	keepers  []func(*txn, *View)
}

func init() {
	schema.commands = make(map[string]func() Command)
	schema.topics = make(map[Kind]topicRule)
	for _, a := range []area{
		markArea(), catalogArea(), kvArea(), sessionArea(), eventArea(), txnArea(),
		queryArea(), caArea(), entryArea(), aclArea(), clusterArea(), autopilotArea(), syncArea(), overviewArea(),
	} {
		for _, c := range a.commands {
			if schema.commands[c.name()] != nil {
				panic("state: two commands are named " + c.name())
			}
			schema.commands[c.name()] = maker(c)
		}
		schema.sections = append(schema.sections, a.sections...)
		maps.Copy(schema.topics, a.topics)
		if a.keep != nil {
			schema.keepers = append(schema.keepers, a.keep)
		}
	}
}
