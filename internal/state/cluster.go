package state

type clusterTables struct{}

func clusterArea() area { return area{} }
