package state

type autopilotTables struct{}

func autopilotArea() area { return area{} }
