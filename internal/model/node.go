package model

import (
	"maps"
	"reflect"
	"regexp"
	"strings"

	"github.com/hashicorp/consul/api"
)

// Locality is the region and zone where a node or a service runs.
type Locality = api.Locality

// Node is a machine in the catalog. Its name matches in any letter case.
type Node struct {
	ID              string            `cbor:"1,keyasint,omitempty"`
	Node            string            `cbor:"2,keyasint"`
	Address         string            `cbor:"3,keyasint,omitempty"`
	Datacenter      string            `cbor:"4,keyasint,omitempty"`
	TaggedAddresses map[string]string `cbor:"5,keyasint,omitempty"`
	Meta            map[string]string `cbor:"6,keyasint,omitempty"`
	Locality        *Locality         `cbor:"7,keyasint,omitempty" json:",omitempty" bexpr:"-"`
	Indexes
}

// Validate checks what the catalog needs of any node.
func (n *Node) Validate() error {
	if n.Node == "" {
		return Invalid("Must provide node: set Node")
	}
	if n.ID != "" && !IsID(n.ID) {
		return Invalid("Bad node ID: ID %q is not a UUID", n.ID)
	}
	if err := ValidateName("Node", n.Node); err != nil {
		return err
	}
	return ValidateMeta("NodeMeta", n.Meta, true)
}

// SameAs reports whether two nodes differ in nothing but their indexes.
func (n *Node) SameAs(other *Node) bool {
	return n.ID == other.ID && n.Node == other.Node && n.Address == other.Address && n.Datacenter == other.Datacenter &&
		maps.Equal(n.TaggedAddresses, other.TaggedAddresses) && maps.Equal(n.Meta, other.Meta) && reflect.DeepEqual(n.Locality, other.Locality)
}

// HasMeta reports whether the node's metadata holds every pair in want.
func (n *Node) HasMeta(want map[string]string) bool {
	for key, value := range want {
		if got, ok := n.Meta[key]; !ok || got != value {
			return false
		}
	}
	return true
}

// ValidateName refuses a NUL byte, which separates the parts of keys in state.
func ValidateName(field, name string) error {
	if strings.ContainsRune(name, 0) {
		return Invalid("%s %q must not contain a NUL byte", field, name)
	}
	return nil
}

const (
	maxMetaPairs       = 64
	maxMetaKeyLength   = 128
	maxMetaValueLength = 512
	reservedMetaPrefix = "consul-"
)

var metaKey = regexp.MustCompile(`^[a-zA-Z0-9_-]+$`)

// ValidateMeta checks the metadata of a node or a service; field names it in
// the error. Keys that start with "consul-" pass only with allowReserved.
func ValidateMeta(field string, meta map[string]string, allowReserved bool) error {
	if len(meta) > maxMetaPairs {
		return Invalid("%s cannot contain more than %d key/value pairs", field, maxMetaPairs)
	}
	for key, value := range meta {
		switch {
		case len(key) > maxMetaKeyLength:
			return Invalid("%s: Key is too long (limit: %d characters): %.40q", field, maxMetaKeyLength, key)
		case !metaKey.MatchString(key):
			return Invalid("%s: Key contains invalid characters: %q may hold only letters, digits, '-' and '_'", field, key)
		case !allowReserved && strings.HasPrefix(key, reservedMetaPrefix):
			return Invalid("%s: Key prefix '%s' is reserved for internal use: rename %q", field, reservedMetaPrefix, key)
		case len(value) > maxMetaValueLength:
			return Invalid("%s: Value is too long (limit: %d characters) for key %q", field, maxMetaValueLength, key)
		}
	}
	return nil
}
