package cli

import (
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
)

const helpWidth = 80

const rootSynopsis = "Service discovery, a key-value store and a service mesh that speak Consul's API"

func invocation(program string, cmd Command) string {
	return strings.TrimSpace(program + " " + cmd.Name)
}

func usageLine(program string, cmd Command, f *Flags) string {
	words := []string{invocation(program, cmd)}
	if cmd.Setup == nil {
		words = append(words, "COMMAND")
	}
	if len(f.names()) > 0 {
		words = append(words, "[flags]")
	}
	return strings.TrimSpace(strings.Join(append(words, cmd.Args), " "))
}

// flagHelp is a flag as help and the reference page show it.
type flagHelp struct{ form, text string }

// describe returns the command's own flags, and those that say how to reach the agent.
func (f *Flags) describe() (own, shared []flagHelp) {
	f.VisitAll(func(fl *flag.Flag) {
		valueName, text := flag.UnquoteUsage(fl)
		help := flagHelp{form: "-" + fl.Name, text: text}
		if valueName != "" {
			help.form += "=" + strings.ToUpper(valueName)
		}
		if !slices.Contains([]string{"", "0", "0s", "false", "[]"}, fl.DefValue) {
			help.text += " Default: " + fl.DefValue + "."
		}
		if f.shared[fl.Name] {
			shared = append(shared, help)
		} else {
			own = append(own, help)
		}
	})
	return own, shared
}

func (t tree) writeHelp(w io.Writer, program string, cmd Command) {
	f, _ := cmd.flags()
	if cmd.Name == "" {
		cmd.Synopsis = rootSynopsis
		cmd.Example = "legate demo\nlegate agent -dev\nlegate kv put -help"
	}
	var b strings.Builder
	fmt.Fprintf(&b, "Usage: %s\n\n%s", usageLine(program, cmd, f), wrap(cmd.Synopsis+".", "  "))
	for _, paragraph := range paragraphs(cmd.Help) {
		b.WriteString("\n" + wrap(paragraph, "  "))
	}
	if children := t.children(cmd); len(children) > 0 {
		width := 0
		for _, child := range children {
			width = max(width, len(child.word()))
		}
		b.WriteString("\nCommands:\n")
		for _, child := range children {
			fmt.Fprintf(&b, "  %-*s  %s\n", width, child.word(), child.Synopsis)
		}
	}
	if cmd.Example != "" {
		b.WriteString("\nExample:\n")
		for line := range strings.SplitSeq(strings.TrimSpace(cmd.Example), "\n") {
			b.WriteString("  " + strings.ReplaceAll(line, "legate ", program+" ") + "\n")
		}
	}
	own, shared := f.describe()
	writeFlags(&b, "Flags:", own)
	writeFlags(&b, "Reaching the agent (CONSUL_* variables work too):", shared)
	_, _ = io.WriteString(w, b.String())
}

func writeFlags(b *strings.Builder, title string, flags []flagHelp) {
	if len(flags) > 0 {
		b.WriteString("\n" + title + "\n")
	}
	for _, fl := range flags {
		b.WriteString("  " + fl.form + "\n" + wrap(fl.text, "      "))
	}
}

// paragraphs splits text at blank lines and joins the lines within each part.
func paragraphs(text string) []string {
	var all []string
	for part := range strings.SplitSeq(text, "\n\n") {
		if words := strings.Fields(part); len(words) > 0 {
			all = append(all, strings.Join(words, " "))
		}
	}
	return all
}

func wrap(text, indent string) string {
	var b strings.Builder
	line := indent
	for word := range strings.FieldsSeq(text) {
		switch {
		case line == indent:
			line += word
		case len(line)+1+len(word) > helpWidth:
			b.WriteString(line + "\n")
			line = indent + word
		default:
			line += " " + word
		}
	}
	return b.String() + line + "\n"
}
