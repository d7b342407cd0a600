// Package xdstest stands in for Envoy in tests, as far as its documentation
// goes: it subscribes and warms, validates, shakes hands and applies RBAC rules.
// Only tests import it.
package xdstest

import (
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Validate runs ValidateAll on a message and on all that is packed in it.
func Validate(message proto.Message) error {
	return protorange.Range(message.ProtoReflect(), func(values protopath.Values) error {
		last := values.Index(-1)
		if kind := last.Step.Kind(); kind != protopath.RootStep && kind != protopath.AnyExpandStep {
			return nil
		}
		checked, ok := last.Value.Message().Interface().(interface{ ValidateAll() error })
		if !ok {
			return fmt.Errorf("%v is not one of Envoy's types", values.Path)
		}
		return checked.ValidateAll()
	})
}

// Find returns every message of one type within a message, packed ones too.
func Find[M proto.Message](within proto.Message) (found []M) {
	_ = protorange.Options{Stable: true}.Range(within.ProtoReflect(), func(values protopath.Values) error {
		if message, ok := values.Index(-1).Value.Interface().(protoreflect.Message); ok {
			if m, ok := message.Interface().(M); ok {
				found = append(found, m)
			}
		}
		return nil
	}, nil)
	return found
}
