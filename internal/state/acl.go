package state

type aclTables struct{}

func aclArea() area { return area{} }
