package state

type queryTables struct{}

func queryArea() area { return area{} }

// removeSessionQueries deletes the prepared queries tied to a session that has ended.
func (tx *txn) removeSessionQueries(session string) {}
