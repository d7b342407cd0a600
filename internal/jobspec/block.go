package jobspec

import (
	"cmp"
	"slices"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/legate-mesh/legate/internal/document"
)

// needsNomad has the settings that are Nomad's, and that only Nomad can honour.
var needsNomad = []string{
	"action", "affinity", "artifact", "check_restart", "cni", "constraint", "csi_plugin", "dispatch_payload", "dns", "dynamic",
	"expose", "gateway", "host_network", "hostname", "lifecycle", "multiregion", "parameterized", "periodic", "scaling", "schedule",
	"secret", "sidecar_task", "spread", "template", "to", "transparent_proxy", "user", "validation", "vault", "volume", "volume_mount",
}

// A block is one HCL block while it is being read. It notes each name that is
// asked for, so that finish can refuse the rest. A fault is noted in the file,
// and reading goes on with a default.
type block struct {
	*file
	kind, label string
	line        int
	body        *hclsyntax.Body
	// runtime fills in ${NOMAD_PORT_x} and its kin. Blocks inherit it.
	runtime variables

	attributes, blocks []string // the names that were asked for
}

func (b *block) faultf(format string, args ...any) { b.file.faultf(b.line, format, args...) }

// refusef notes a fault on the line of an attribute.
func (b *block) refusef(name, format string, args ...any) {
	b.file.faultf(b.lineOf(name), format, args...)
}

func (b *block) lineOf(name string) int {
	if attribute := b.body.Attributes[name]; attribute != nil {
		return attribute.NameRange.Start.Line
	}
	return b.line
}

func (b *block) has(name string) bool { return b.body.Attributes[name] != nil }

func (b *block) require(names ...string) {
	for _, name := range names {
		if !b.has(name) {
			b.faultf("%s needs %s", b.kind, name)
		}
	}
}

// again returns b unread, with other runtime variables.
func (b *block) again(runtime variables) *block {
	return &block{file: b.file, kind: b.kind, label: b.label, line: b.line, body: b.body, runtime: runtime}
}

func (b *block) children(kind string, labels int) []*block {
	b.blocks = append(b.blocks, kind)
	var found []*block
	for _, inner := range b.body.Blocks {
		if inner.Type != kind {
			continue
		}
		child := &block{file: b.file, kind: kind, line: inner.TypeRange.Start.Line, body: inner.Body, runtime: b.runtime}
		switch {
		case labels == 0 && len(inner.Labels) > 0:
			child.faultf("%s takes no name: write %[1]s { }", kind)
		case labels == 1 && (len(inner.Labels) != 1 || inner.Labels[0] == ""):
			child.faultf(`%s takes one name: write %[1]s "NAME" { }`, kind)
		case labels == 1:
			child.label = inner.Labels[0]
		}
		found = append(found, child)
	}
	return found
}

// all returns the blocks of a kind that has no name.
func (b *block) all(kind string) []*block { return b.children(kind, 0) }

// labelled returns the blocks of a kind that has a name, which must differ.
func (b *block) labelled(kind string) []*block {
	found := b.children(kind, 1)
	first := map[string]int{}
	for _, child := range found {
		if line, seen := first[child.label]; seen && child.label != "" {
			child.faultf("%s %q is already on line %d", kind, child.label, line)
		}
		first[child.label] = cmp.Or(first[child.label], child.line)
	}
	return found
}

// one returns the block of a kind that may come once, or nil.
func (b *block) one(kind string) *block {
	found := b.all(kind)
	if len(found) == 0 {
		return nil
	}
	for _, extra := range found[1:] {
		extra.faultf("%s is already on line %d: join the two", kind, found[0].line)
	}
	return found[0]
}

// ignore accepts settings that mean nothing on one machine.
func (b *block) ignore(names ...string) {
	b.attributes, b.blocks = append(b.attributes, names...), append(b.blocks, names...)
}

// finish refuses all that has not been asked for.
func (b *block) finish() {
	for _, attribute := range inOrder(b.body.Attributes) {
		if !slices.Contains(b.attributes, attribute.Name) {
			b.refuseUnread(attribute.Name, attribute.NameRange.Start.Line)
		}
	}
	for _, inner := range b.body.Blocks {
		if !slices.Contains(b.blocks, inner.Type) {
			b.refuseUnread(inner.Type, inner.TypeRange.Start.Line)
		}
	}
}

func (b *block) refuseUnread(name string, line int) {
	switch {
	case slices.Contains(needsNomad, name):
		b.file.faultf(line, "%s needs Nomad: remove it, or use `nomad job run`", name)
	case slices.Contains(b.blocks, name):
		b.file.faultf(line, "%s is a block: write it with braces and no =", name)
	case slices.Contains(b.attributes, name):
		b.file.faultf(line, "%s is no block: write %[1]s = VALUE", name)
	default:
		hint := ""
		if near := document.Nearest(name, slices.Concat(b.attributes, b.blocks)); near != "" {
			hint = " (did you mean " + near + "?)"
		}
		b.file.faultf(line, "%.64s is not a setting of %s that `legate run` knows%s", name, b.kind, hint)
	}
}

func inOrder(attributes hclsyntax.Attributes) []*hclsyntax.Attribute {
	sorted := make([]*hclsyntax.Attribute, 0, len(attributes))
	for _, attribute := range attributes {
		sorted = append(sorted, attribute)
	}
	slices.SortFunc(sorted, func(a, b *hclsyntax.Attribute) int {
		return cmp.Compare(a.NameRange.Start.Byte, b.NameRange.Start.Byte)
	})
	return sorted
}
