package state

type caTables struct{}

func caArea() area { return area{} }
