package state

import "github.com/legate-mesh/legate/internal/model"

type autopilotTables struct {
	autopilot table[*model.AutopilotConfig] // one row, with an empty key
}

// AutopilotTopic covers autopilot's configuration.
var AutopilotTopic = Topic{Kind: "autopilot"}

func autopilotArea() area {
	return area{
		commands: []Command{new(SetAutopilot)},
		sections: []section{newSection("autopilot", func(v *View) *table[*model.AutopilotConfig] { return &v.autopilot }, nil)},
	}
}

// Autopilot returns autopilot's configuration, or nil before the first leader has set it.
func (v *View) Autopilot() *model.AutopilotConfig { return v.autopilot.get("") }

// SetAutopilot replaces autopilot's configuration.
type SetAutopilot struct {
	Config model.AutopilotConfig `cbor:"1,keyasint"`
	// CAS, if set, is the ModifyIndex that the stored one must have; zero if there must be none.
	CAS *uint64 `cbor:"2,keyasint"`
}

func (*SetAutopilot) name() string { return "autopilot.set" }

func (c *SetAutopilot) apply(tx *txn) error {
	var previous model.Indexes
	if stored := tx.Autopilot(); stored != nil {
		previous = stored.Indexes
	}
	if c.CAS != nil && *c.CAS != previous.ModifyIndex {
		return model.Conflict("the autopilot configuration has index %d, not %d", previous.ModifyIndex, *c.CAS)
	}
	c.Config.Indexes = tx.stamp(previous)
	tx.autopilot.put(tx, "", &c.Config)
	tx.touch(AutopilotTopic)
	return nil
}
