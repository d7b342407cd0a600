// Package freeform reads the Config map of a proxy or an upstream, which agents
// store without looking at it, into a struct.
package freeform

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/go-viper/mapstructure/v2"
)

// Decode matches keys to the fields of T whatever their case and underscores,
// and takes numbers in quotes and blocks that HCL made lists of. Unknown keys
// are for another reader. A wrong value is an error, and leaves the other fields set.
func Decode[T any](config map[string]any) (settings T, err error) {
	decoder, err := mapstructure.NewDecoder(&mapstructure.DecoderConfig{
		Result: &settings, WeaklyTypedInput: true,
		DecodeHook: mapstructure.ComposeDecodeHookFunc(checkShape, mapstructure.StringToTimeDurationHookFunc()),
		MatchName:  func(key, field string) bool { return strings.EqualFold(strings.ReplaceAll(key, "_", ""), field) },
	})
	if err == nil {
		err = decoder.Decode(config)
	}
	if err != nil {
		err = errors.New(strings.Join(strings.Fields(err.Error()), " ")) // one line, for a log
	}
	return settings, err
}

// checkShape unwraps a block, and refuses a negative count, which weak typing would wrap around.
func checkShape(_, to reflect.Type, value any) (any, error) {
	switch value := value.(type) {
	case []any:
		if len(value) == 1 && to.Kind() == reflect.Struct {
			return value[0], nil
		}
	case float64:
		if to.Kind() == reflect.Uint32 && value != float64(uint32(value)) {
			return nil, fmt.Errorf("%v is not a whole number from 0 to 4294967295", value)
		}
	}
	return value, nil
}
