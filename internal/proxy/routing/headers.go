package routing

import (
	"net/http"
	"slices"

	"github.com/hashicorp/consul/api"
)

// HeaderChanges are made in order.
type HeaderChanges []*api.HTTPHeaderModifiers

func headerChanges(all ...*api.HTTPHeaderModifiers) HeaderChanges {
	return slices.DeleteFunc(all, func(changes *api.HTTPHeaderModifiers) bool { return changes == nil })
}

// Apply removes, then adds, then sets.
func (all HeaderChanges) Apply(header http.Header) {
	for _, changes := range all {
		for _, name := range changes.Remove {
			header.Del(name)
		}
		for name, value := range changes.Add {
			header.Add(name, value)
		}
		for name, value := range changes.Set {
			header.Set(name, value)
		}
	}
}
