package state

func syncArea() area { return area{} }
