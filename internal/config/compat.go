package config

import (
	"slices"
	"strings"
	"sync"

	"github.com/legate-mesh/legate/internal/document"
)

// compatRule says what becomes of one key of compat_keys.go. The zero rule drops it silently.
type compatRule struct {
	key     string
	renamed string
	ignored string // the reason
	guard   *guard
}

// compatIndex finds rules by folded, dotted key.
type compatIndex struct {
	rules   map[string]compatRule
	parents map[string]bool // the blocks that hold a key with a rule
}

var compat = sync.OnceValue(func() compatIndex {
	index := compatIndex{rules: map[string]compatRule{}, parents: map[string]bool{}}
	for key, name := range renamedKeys {
		index.add(compatRule{key: key, renamed: name})
	}
	for _, key := range satisfiedKeys {
		index.add(compatRule{key: key})
	}
	for reason, keys := range ignoredKeys {
		for _, key := range keys {
			index.add(compatRule{key: key, ignored: reason})
		}
	}
	for key, guard := range guardedKeys {
		index.add(compatRule{key: key, guard: &guard})
	}
	return index
})

func (index compatIndex) add(rule compatRule) {
	folded := document.Fold(rule.key)
	index.rules[folded] = rule
	for i, r := range folded {
		if r == '.' {
			index.parents[folded[:i]] = true
		}
	}
}

// modernize returns the source's tree with only the keys that Config has.
func (l *loader) modernize(s source) *document.Node {
	m := modernizer{loader: l, file: s.name}
	root := m.walk(s.root, "")
	// Renamed keys go first, so that a current name wins over an old one.
	root.Fields = append(m.renamed, root.Fields...)
	return root
}

// modernizer applies the compatibility rules to one source.
type modernizer struct {
	*loader
	file    string
	renamed []document.Field
}

// walk returns a copy of a block, or of a list of them, without the fields that have a rule.
func (m *modernizer) walk(node *document.Node, prefix string) *document.Node {
	kept := *node
	kept.Items, kept.Fields = nil, nil
	for _, item := range node.Items {
		kept.Items = append(kept.Items, m.walk(item, prefix))
	}
	for _, field := range node.Fields {
		key := prefix + document.Fold(field.Key)
		if rule, ok := compat().rules[key]; ok {
			m.follow(rule, field)
			continue
		}
		if compat().parents[key] {
			field.Value = m.walk(field.Value, key+".")
			// Blocks such as peering exist only in the rules.
			if field.Value.Kind != document.Bool && isEmpty(field.Value) {
				continue
			}
		}
		kept.Fields = append(kept.Fields, field)
	}
	return &kept
}

func (m *modernizer) follow(rule compatRule, field document.Field) {
	at := place{m.file, field.Line, rule.key}
	switch {
	case rule.renamed != "":
		m.rename(rule, field)
	case rule.ignored != "" && !isOff(field.Value):
		m.warnAt(at, "ignored: %s", rule.ignored)
		if rule.key == "ui_dir" || rule.key == "ui_config.dir" {
			m.turnOn("ui_config.enabled", field.Line) // in Consul, naming a directory does
		}
	case rule.guard == nil || isEmpty(field.Value) || field.Value.Kind < document.List && field.Value.Text == rule.guard.accepts:
	case rule.guard.fatal:
		m.failAt(at, "%s", rule.guard.reason)
	default:
		m.warnAt(at, "%s", rule.guard.reason)
	}
}

func (m *modernizer) rename(rule compatRule, field document.Field) {
	switch {
	case isEmpty(field.Value):
		return
	case strings.HasPrefix(rule.key, "verify_incoming_") && isOff(field.Value):
		return // these only ever added to verify_incoming, and must not undo it
	case rule.key == "acl_datacenter":
		// Before acl.enabled existed, this key was what turned ACLs on.
		m.turnOn("acl.enabled", field.Line)
	case rule.key == "cert_file":
		m.legacyTLS = true
	}
	m.renamed = append(m.renamed, nest(rule.renamed, field.Line, field.Value))
}

func (m *modernizer) turnOn(key string, line int) {
	m.renamed = append(m.renamed, nest(key, line, &document.Node{Kind: document.Bool, Text: "true"}))
}

// isEmpty reports whether a value sets nothing: null, "", or a block or list of nothing.
func isEmpty(node *document.Node) bool {
	hasContent := func(item *document.Node) bool { return !isEmpty(item) }
	return node.Text == "" && len(node.Fields) == 0 && !slices.ContainsFunc(node.Items, hasContent)
}

func isOff(node *document.Node) bool {
	return isEmpty(node) || node.Text == "false" || node.Text == "0"
}
