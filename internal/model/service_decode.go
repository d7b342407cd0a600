package model

import (
	"slices"

	"github.com/legate-mesh/legate/internal/document"
)

// UnmarshalDocument implements document.Unmarshaler. Several check blocks are
// several checks: merged like other repeated blocks, all but one would be lost.
func (d *ServiceDefinition) UnmarshalDocument(node *document.Node, decoder document.Decoder) error {
	type plain ServiceDefinition
	isCheck := func(field document.Field) bool { return document.Fold(field.Key) == "check" }
	blocks := 0
	for _, field := range node.Fields {
		if isCheck(field) {
			blocks += len(field.Value.Elements())
		}
	}
	if blocks > 1 {
		renamed := *node
		renamed.Fields = slices.Clone(node.Fields)
		for i, field := range renamed.Fields {
			if isCheck(field) {
				renamed.Fields[i].Key = "checks"
			}
		}
		node = &renamed
	}
	return decoder.Decode(node, (*plain)(d))
}
