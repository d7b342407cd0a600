// Package entry reads config entries, fills in their defaults, and checks each
// by itself. Whether entries fit together is for package chain and the state.
//
// An entry is one of the structs in Consul's client, so that every field the
// client knows is stored and comes back.
package entry

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/document"
	"github.com/legate-mesh/legate/internal/model"
)

// Wildcard stands for every service, or every subset, where a kind allows it.
const Wildcard = "*"

// kind holds the rules of one kind of entry.
type kind struct {
	prepare func(api.ConfigEntry) error
	access  access
}

var kinds = map[string]kind{
	api.ServiceDefaults:       {typed(prepareServiceDefaults), ownedByService},
	api.ProxyDefaults:         {typed(prepareProxyDefaults), public},
	api.MeshConfig:            {typed(prepareMesh), public},
	api.ServiceIntentions:     {typed(prepareIntentions), ownedByIntentions},
	api.ServiceRouter:         {typed(prepareRouter), ownedByService},
	api.ServiceSplitter:       {typed(prepareSplitter), ownedByService},
	api.ServiceResolver:       {typed(prepareResolver), ownedByService},
	api.IngressGateway:        {typed(prepareIngressGateway), ownedByGateway},
	api.TerminatingGateway:    {typed(prepareTerminatingGateway), ownedByGateway},
	api.APIGateway:            {typed(prepareAPIGateway), ownedByGateway},
	api.HTTPRoute:             {typed(prepareHTTPRoute), ownedByMesh},
	api.TCPRoute:              {typed(prepareTCPRoute), ownedByMesh},
	api.InlineCertificate:     {typed(prepareInlineCertificate), ownedByMesh},
	api.FileSystemCertificate: {typed(prepareFileCertificate), ownedByMesh},
	api.JWTProvider:           {typed(prepareJWTProvider), sharedWithProxies},
	api.ExportedServices:      {typed(prepareExports), ownedByMesh},
	api.SamenessGroup:         {typed(prepareSamenessGroup), ownedByMesh},
	api.RateLimitIPConfig:     {typed(prepareAddressRateLimit), ownedByOperator},
	api.RateLimit:             {typed(prepareGlobalRateLimit), ownedByOperator},
}

func typed[E api.ConfigEntry](prepare func(E) error) func(api.ConfigEntry) error {
	return func(e api.ConfigEntry) error { return prepare(e.(E)) }
}

// Kinds returns the name of every kind, sorted.
func Kinds() []string { return slices.Sorted(maps.Keys(kinds)) }

// CheckKind returns an error unless name is a kind of entry.
func CheckKind(name string) error {
	if _, known := kinds[name]; known {
		return nil
	}
	if near := document.Nearest(name, Kinds()); near != "" {
		return model.Invalid("invalid config entry kind: %q (did you mean %q?)", name, near)
	}
	return model.Invalid("invalid config entry kind: %.80q (the kinds are %s)", name, strings.Join(Kinds(), ", "))
}

// Title names an entry in a message.
func Title(e api.ConfigEntry) string { return fmt.Sprintf("%s %.200q", e.GetKind(), e.GetName()) }

// Decode reads an entry of any kind, with its keys in either spelling, and prepares it.
func Decode(node *document.Node) (api.ConfigEntry, error) {
	var head struct{ Kind, Name string }
	if err := (document.Decoder{IgnoreUnknown: true, Weak: true}).Decode(node, &head); err != nil {
		return nil, model.Invalid("%w", err)
	}
	if head.Kind == "" {
		return nil, model.Invalid(`Payload does not contain a kind/Kind key at the top level: add one, such as Kind = "service-defaults"`)
	}
	if err := CheckKind(head.Kind); err != nil {
		return nil, err
	}
	e, err := api.MakeConfigEntry(head.Kind, head.Name)
	if err != nil {
		return nil, err
	}
	if err := (document.Decoder{Weak: true}).Decode(withoutHead(node), e); err != nil {
		return nil, model.Invalid("%s: %w", Title(e), err)
	}
	return e, Prepare(e)
}

// withoutHead drops Kind and Name, for which some of the structs have no field.
func withoutHead(node *document.Node) *document.Node {
	body := &document.Node{Kind: document.Object, Line: node.Line}
	for _, block := range node.Elements() {
		for _, field := range block.Fields {
			if key := document.Fold(field.Key); key != "kind" && key != "name" {
				body.Fields = append(body.Fields, field)
			}
		}
	}
	return body
}

// Prepare fills in an entry's defaults and checks it. An error names the entry and the field.
func Prepare(e api.ConfigEntry) error {
	if err := CheckKind(e.GetKind()); err != nil {
		return err
	}
	err := cmp.Or(
		required("Name", e.GetName()),
		model.ValidateMeta("Meta", e.GetMeta(), true),
		checkText(reflect.ValueOf(e)),
		kinds[e.GetKind()].prepare(e),
		checkStorable(e),
	)
	if err != nil {
		return model.Invalid("%s is invalid: %w", Title(e), err)
	}
	for _, scope := range []string{"Namespace", "Partition"} {
		if field := reflect.ValueOf(e).Elem().FieldByName(scope); field.IsValid() {
			field.SetZero()
		}
	}
	return nil
}

// checkStorable refuses what no server could read back from the log, such as a
// number in a free-form Config that is too large for a float.
func checkStorable(e api.ConfigEntry) error {
	data, err := Stored{e}.MarshalBinary()
	if err == nil {
		err = new(Stored).UnmarshalBinary(data)
	}
	if err != nil {
		return fmt.Errorf("it cannot be stored: %w", err)
	}
	return nil
}

// Stamped returns a shallow copy of e with the given indexes.
func Stamped(e api.ConfigEntry, indexes model.Indexes) api.ConfigEntry {
	original := reflect.ValueOf(e).Elem()
	clone := reflect.New(original.Type())
	clone.Elem().Set(original)
	clone.Elem().FieldByName("CreateIndex").SetUint(indexes.CreateIndex)
	clone.Elem().FieldByName("ModifyIndex").SetUint(indexes.ModifyIndex)
	return clone.Interface().(api.ConfigEntry)
}

// Stored is an entry in a command or a snapshot. Its bytes are the kind, a
// space and the API's JSON, which is already a format that must never break.
type Stored struct{ api.ConfigEntry }

// MarshalJSON shows the entry itself.
func (s Stored) MarshalJSON() ([]byte, error) { return json.Marshal(s.ConfigEntry) }

// MarshalBinary implements encoding.BinaryMarshaler.
func (s Stored) MarshalBinary() ([]byte, error) {
	body, err := json.Marshal(s.ConfigEntry)
	return append([]byte(s.GetKind()+" "), body...), err
}

// UnmarshalBinary implements encoding.BinaryUnmarshaler.
func (s *Stored) UnmarshalBinary(data []byte) error {
	name, body, _ := strings.Cut(string(data), " ")
	e, err := api.MakeConfigEntry(name, "")
	if err != nil {
		return err
	}
	if err := json.Unmarshal([]byte(body), e); err != nil {
		return err
	}
	if e.GetKind() != name {
		return fmt.Errorf("an entry of kind %q is stored as %q", e.GetKind(), name)
	}
	s.ConfigEntry = e
	return nil
}
