package cli

import (
	"fmt"
	"strings"

	"github.com/hashicorp/consul/api"
)

// aclOutput prints ACL objects in the layout that scripts written for Consul pick apart.
type aclOutput struct {
	format *Format
	meta   bool
}

func newACLOutput(f *Flags) *aclOutput {
	output := &aclOutput{format: f.Format()}
	f.BoolVar(&output.meta, "meta", false, "Also show hashes and Raft indexes.")
	return output
}

// one prints value as JSON if that was asked for, and otherwise the sheet.
func (o *aclOutput) one(c *Console, value any, text *sheet) error {
	if o.format.IsJSON() {
		return c.JSON(value)
	}
	c.Printf("%s", text.String())
	return nil
}

// aclList prints objects as JSON if that was asked for, and otherwise the sheet of each.
func aclList[T any](c *Console, o *aclOutput, objects []T, describe func(T) *sheet) error {
	if o.format.IsJSON() {
		return c.JSON(objects)
	}
	for _, object := range objects {
		c.Printf("%s", describe(object).String())
	}
	return nil
}

// sheet is lines of "Label: value", with the values aligned.
type sheet struct {
	strings.Builder
	width  int
	indent string
}

const sheetIndent = "   "

// newSheet starts a sheet. With a title, as in a list, the rest is indented under it.
func newSheet(width int, title string) *sheet {
	s := &sheet{width: width}
	if title != "" {
		s.line(title + ":")
		s.indent = sheetIndent
	}
	return s
}

func (s *sheet) line(text string) { s.WriteString(s.indent + printable(text) + "\n") }

func (s *sheet) field(label, value string) {
	fmt.Fprintf(s, "%s%-*s %s\n", s.indent, s.width, label+":", printable(value))
}

func (s *sheet) optional(label, value string) {
	if value != "" {
		s.field(label, value)
	}
}

// block writes text of several lines, such as rules, under a label.
func (s *sheet) block(label, text string) {
	s.line(label + ":")
	for line := range strings.Lines(text) {
		parts := strings.Split(strings.TrimRight(line, "\r\n"), "\t")
		for i, part := range parts {
			parts[i] = printable(part)
		}
		s.WriteString(s.indent + strings.Join(parts, "\t") + "\n")
	}
}

func sheetItems[T any](s *sheet, label string, items []T, describe func(T) string) {
	if len(items) > 0 {
		s.line(label + ":")
	}
	for _, item := range items {
		s.line(sheetIndent + describe(item))
	}
}

func (o *aclOutput) indexes(s *sheet, hash []byte, created, modified uint64) {
	if o.meta {
		s.optional("Hash", fmt.Sprintf("%x", hash))
		s.field("Create Index", fmt.Sprint(created))
		s.field("Modify Index", fmt.Sprint(modified))
	}
}

func (s *sheet) grants(g aclGrants) {
	link := func(l *api.ACLLink) string { return l.ID + " - " + l.Name }
	datacenters := func(names []string) string {
		if len(names) == 0 {
			return "(Datacenters: all)"
		}
		return "(Datacenters: " + strings.Join(names, ", ") + ")"
	}
	sheetItems(s, "Policies", *g.policies, link)
	sheetItems(s, "Roles", *g.roles, link)
	sheetItems(s, "Service Identities", *g.services, func(i *api.ACLServiceIdentity) string {
		return i.ServiceName + " " + datacenters(i.Datacenters)
	})
	sheetItems(s, "Node Identities", *g.nodes, func(i *api.ACLNodeIdentity) string {
		return i.NodeName + " (Datacenter: " + i.Datacenter + ")"
	})
	sheetItems(s, "Templated Policies", *g.templated, func(p *api.ACLTemplatedPolicy) string {
		if p.TemplateVariables == nil {
			return p.TemplateName + " " + datacenters(p.Datacenters)
		}
		return p.TemplateName + " (Name: " + p.TemplateVariables.Name + ") " + datacenters(p.Datacenters)
	})
}

func (o *aclOutput) token(t *api.ACLToken) *sheet {
	s := newSheet(17, "")
	s.field("AccessorID", t.AccessorID)
	s.field("SecretID", t.SecretID)
	s.optional("Name", t.Name)
	s.field("Description", t.Description)
	s.field("Local", fmt.Sprint(t.Local))
	s.optional("Auth Method", t.AuthMethod)
	s.field("Create Time", t.CreateTime.String())
	if t.ExpirationTime != nil {
		s.field("Expiration Time", t.ExpirationTime.String())
	}
	o.indexes(s, t.Hash, t.CreateIndex, t.ModifyIndex)
	s.grants(tokenGrants(t))
	return s
}

func (o *aclOutput) policy(p *api.ACLPolicy, listed bool) *sheet {
	s := namedSheet(p.ID, p.Name, listed)
	s.field("Description", p.Description)
	s.field("Datacenters", strings.Join(p.Datacenters, ", "))
	o.indexes(s, p.Hash, p.CreateIndex, p.ModifyIndex)
	if !listed {
		s.block("Rules", p.Rules)
	}
	return s
}

func (o *aclOutput) role(r *api.ACLRole, listed bool) *sheet {
	s := namedSheet(r.ID, r.Name, listed)
	s.field("Description", r.Description)
	o.indexes(s, r.Hash, r.CreateIndex, r.ModifyIndex)
	s.grants(roleGrants(r))
	return s
}

// namedSheet starts the sheet of a policy or a role.
func namedSheet(id, name string, listed bool) *sheet {
	s := newSheet(13, titleIf(listed, name))
	s.field("ID", id)
	if !listed {
		s.field("Name", name)
	}
	return s
}

func titleIf(listed bool, title string) string {
	if listed {
		return title
	}
	return ""
}
