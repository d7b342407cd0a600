package resource

import (
	"encoding/json"
	"errors"
	"strings"

	xdstypev3 "github.com/cncf/xds/go/xds/type/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// parseCustom replaces message with a user's own JSON for it: one of Consul's escape hatches.
func parseCustom(text string, message proto.Message) error {
	var fields map[string]any
	if err := json.Unmarshal([]byte(strings.TrimPrefix(text, "\ufeff")), &fields); err != nil {
		return err
	}
	delete(fields, "@type")
	data, err := json.Marshal(wrapUnknownTypes(fields))
	if err != nil {
		return err
	}
	return protojson.Unmarshal(data, message)
}

type named interface {
	proto.Message
	GetName() string
}

// parseNamed is parseCustom for a listener or a cluster.
func parseNamed(text string, message named) error {
	if err := parseCustom(text, message); err != nil || message.GetName() != "" {
		return err
	}
	return errors.New("it needs a name")
}

// wrapUnknownTypes puts each extension that this binary does not link into a
// TypedStruct, which leaves it to Envoy to read.
func wrapUnknownTypes(value any) any {
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			value[i] = wrapUnknownTypes(item)
		}
	case map[string]any:
		if url, typed := value["@type"].(string); typed {
			if _, err := protoregistry.GlobalTypes.FindMessageByURL(url); err != nil {
				delete(value, "@type")
				return map[string]any{"@type": "type.googleapis.com/" + proto.MessageName(new(xdstypev3.TypedStruct)), "type_url": url, "value": value}
			}
		}
		for key, field := range value {
			value[key] = wrapUnknownTypes(field)
		}
	}
	return value
}
