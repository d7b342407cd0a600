package migrate

import (
	"encoding/json"
	"reflect"
)

// sameJSON reports whether two objects say the same, leaving aside what a
// cluster adds by itself and what versions of Consul spell differently.
func sameJSON[T any](a, b T) bool { return reflect.DeepEqual(essence(a), essence(b)) }

func essence[T any](object T) any {
	var decoded any
	encoded, err := json.Marshal(object)
	if err != nil || json.Unmarshal(encoded, &decoded) != nil {
		return object
	}
	if fields, ok := decoded.(map[string]any); ok {
		for _, own := range []string{"CreateIndex", "ModifyIndex", "CreateTime", "CreatedAt", "UpdatedAt", "Hash", "Status"} {
			delete(fields, own)
		}
	}
	return withoutDefaults(decoded)
}

// withoutDefaults returns a decoded JSON value without its empty fields, or nil if that leaves nothing.
func withoutDefaults(value any) any {
	switch v := value.(type) {
	case map[string]any:
		for key, field := range v {
			isScope := key == "Namespace" || key == "Partition"
			if v[key] = withoutDefaults(field); v[key] == nil || isScope && field == "default" {
				delete(v, key)
			}
		}
		if len(v) == 0 {
			return nil
		}
	case []any:
		for i := range v {
			v[i] = withoutDefaults(v[i])
		}
		if len(v) == 0 {
			return nil
		}
	default:
		if v == "" || v == "0s" || v == false || v == 0.0 {
			return nil
		}
	}
	return value
}
