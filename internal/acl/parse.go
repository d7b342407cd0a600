package acl

import (
	"fmt"
	"slices"
	"strings"

	"github.com/legate-mesh/legate/internal/document"
	"github.com/legate-mesh/legate/internal/model"
)

// maxWarnings keeps a policy of many unknown kinds from filling a header or a log.
const maxWarnings = 8

// Policy is what the text of a policy says.
type Policy struct {
	Rules []Rule
	// Warnings names the kinds of rule that were not understood, and grant nothing.
	Warnings []string
}

// Parse reads rules in HCL or JSON. An unknown kind of rule is skipped with a
// warning, since it may come from another release. Anything unknown inside a
// known kind is an error with its line, so a misspelt deny never fails open.
func Parse(text string) (Policy, error) {
	var policy Policy
	root, err := document.Parse([]byte(text))
	if err == nil {
		err = policy.read(root)
	}
	if err != nil {
		return Policy{}, model.Invalid("Failed to parse ACL rules: %w", err)
	}
	return policy, nil
}

func (p *Policy) read(root *document.Node) error {
	if root.Kind != document.Object {
		return faultAt(root.Line, "expected an object of rules, found %s", root.Kind)
	}
	for _, field := range root.Fields {
		var err error
		switch resource, prefix, known := ruleKind(field.Key); {
		case !known:
			p.warnUnknown(field)
		case resource.named():
			err = p.readNamed(Rule{Resource: resource, Prefix: prefix}, field)
		default:
			err = p.readClusterWide(resource, field)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// ruleKind reads a word such as "operator" or "key_prefix".
func ruleKind(word string) (resource Resource, prefix, known bool) {
	name, prefix := strings.CutSuffix(strings.ToLower(word), "_prefix")
	i := slices.Index(resourceNames[:], name)
	if i < 0 {
		return 0, false, false
	}
	resource = Resource(i)
	return resource, prefix, resource != Intention && (resource.named() || !prefix)
}

func (p *Policy) warnUnknown(field document.Field) {
	if len(p.Warnings) < maxWarnings {
		p.Warnings = append(p.Warnings,
			fmt.Sprintf("line %d: unknown kind of rule %+.64q: it neither grants nor denies anything", field.Line, field.Key))
	}
}

func (p *Policy) readClusterWide(resource Resource, field document.Field) error {
	// Tools that write every field spell an absent rule as null or "".
	if value := field.Value; value.Kind == document.Null || value.Kind == document.String && value.Text == "" {
		return nil
	}
	level, err := readLevel(field, Read, Write, Deny)
	if err == nil {
		p.Rules = append(p.Rules, Rule{Resource: resource, Level: level})
	}
	return err
}

// readNamed reads the blocks of one kind, each of which maps names to their settings.
func (p *Policy) readNamed(kind Rule, field document.Field) error {
	misshapen := func(line int) error {
		return faultAt(line, `a %[1]s rule needs a name and a block: write %[1]s "NAME" { policy = "read" }`, strings.ToLower(field.Key))
	}
	for _, block := range field.Value.Elements() {
		if block.Kind != document.Object {
			return misshapen(field.Line)
		}
		for _, named := range block.Fields {
			bodies := named.Value.Elements()
			if len(bodies) == 0 || slices.ContainsFunc(bodies, func(n *document.Node) bool { return n.Kind != document.Object }) {
				return misshapen(named.Line)
			}
			rule := kind
			rule.Name = named.Key
			for _, body := range bodies {
				if err := rule.readSettings(body); err != nil {
					return err
				}
			}
			if rule.Level == noRule {
				return faultAt(named.Line, `the %s rule for %.128q has no policy: add policy = "read", "write" or "deny"`, rule.Resource, rule.Name)
			}
			p.Rules = append(p.Rules, rule)
		}
	}
	return nil
}

// readSettings reads a rule's block. A repeated setting merges as repeated rules do.
func (r *Rule) readSettings(body *document.Node) error {
	for _, setting := range body.Fields {
		target, allowed := &r.Level, []Level{Read, Write, Deny}
		switch key := strings.ToLower(setting.Key); {
		case key == "policy" && r.Resource == Key:
			allowed = []Level{Read, List, Write, Deny}
		case key == "policy":
		case key == "intentions" && r.Resource == Service:
			if setting.Value.Kind == document.String && setting.Value.Text == "" {
				continue
			}
			target = &r.Intentions
		default:
			return faultAt(setting.Line, `unknown setting %.64q in the %s rule for %.128q: a rule takes "policy", and a service rule "intentions" too`,
				setting.Key, r.Resource, r.Name)
		}
		level, err := readLevel(setting, allowed...)
		if err != nil {
			return err
		}
		*target = max(*target, level)
	}
	return nil
}

func readLevel(field document.Field, allowed ...Level) (Level, error) {
	words := make([]string, len(allowed))
	for i, level := range allowed {
		if field.Value.Kind == document.String && strings.EqualFold(field.Value.Text, level.String()) {
			return level, nil
		}
		words[i] = fmt.Sprintf("%q", level)
	}
	found := field.Value.Kind.String()
	if field.Value.Kind == document.String {
		found = fmt.Sprintf("%.32q", field.Value.Text)
	}
	return noRule, faultAt(field.Line, "%s must be one of %s, not %s", field.Key, strings.Join(words, ", "), found)
}

func faultAt(line int, format string, args ...any) error {
	return &document.Error{Line: line, Err: fmt.Errorf(format, args...)}
}

// Format writes rules as the text of a policy.
func Format(rules []Rule) string {
	var text strings.Builder
	for _, rule := range rules {
		if !rule.Resource.named() {
			fmt.Fprintf(&text, "%s = %q\n", rule.Resource, rule.Level)
			continue
		}
		kind := rule.Resource.String()
		if rule.Prefix {
			kind += "_prefix"
		}
		fmt.Fprintf(&text, "%s %q {\n\tpolicy = %q\n", kind, rule.Name, rule.Level)
		if rule.Intentions != noRule {
			fmt.Fprintf(&text, "\tintentions = %q\n", rule.Intentions)
		}
		text.WriteString("}\n")
	}
	return text.String()
}
