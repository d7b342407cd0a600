package cli

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "write docs/cli.md again")

const referencePath = "../../docs/cli.md"

const referenceHead = `# Command line

This page is made from the commands' own help, by ` + "`go test ./internal/cli -run Reference -update`" + `.

Flags take one dash and come before the arguments. Results go to standard output and errors to
standard error. The status is 0 for success, 1 for a failure and 127 for an unknown command,
unless a command says otherwise. Linked as ` + "`consul`" + `, the binary behaves the same.

## Reaching the agent

Commands that talk to an agent take these flags; -datacenter and -stale only where the servers answer. Each
` + "`LEGATE_*` variable is read before its `CONSUL_*`" + ` twin. An address that starts with ` + "`https://`" + ` turns
TLS on, as ` + "`LEGATE_HTTP_SSL=true`" + ` does. ` + "`LEGATE_HTTP_SSL_VERIFY=false`" + ` skips the check of the agent's
certificate, and ` + "`LEGATE_HTTP_AUTH=USER:PASSWORD`" + ` adds basic authentication.
`

func TestReferenceMatchesTheHelp(t *testing.T) {
	want := reference(allCommands())
	if *update {
		if err := os.WriteFile(referencePath, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(referencePath); err != nil || string(got) != want {
		t.Errorf("docs/cli.md is out of date (%v): run go test ./internal/cli -run Reference -update", err)
	}
}

func reference(all tree) string {
	var page strings.Builder
	page.WriteString(referenceHead)
	common := newFlags("")
	common.Cluster()
	_, shared := common.describe()
	referenceFlags(&page, shared)

	page.WriteString("\n## Commands\n\n| Command | What it does |\n|---|---|\n")
	for _, cmd := range all.children(Command{}) {
		fmt.Fprintf(&page, "| [`%s`](#%[1]s) | %s |\n", cmd.Name, markdownText(cmd.Synopsis))
	}
	var walk func(parent Command, heading string)
	walk = func(parent Command, heading string) {
		for _, cmd := range all.children(parent) {
			referenceCommand(&page, heading, cmd)
			walk(cmd, "###")
		}
	}
	walk(Command{}, "##")
	return page.String()
}

func referenceCommand(page *strings.Builder, heading string, cmd Command) {
	fmt.Fprintf(page, "\n%s %s\n\n%s.\n", heading, cmd.Name, markdownText(cmd.Synopsis))
	for _, paragraph := range paragraphs(cmd.Help) {
		page.WriteString("\n" + markdownText(paragraph) + "\n")
	}
	if cmd.Setup == nil {
		return
	}
	f, _ := cmd.flags()
	fmt.Fprintf(page, "\n`%s`\n\n```sh\n%s\n```\n", usageLine("legate", cmd, f), strings.TrimSpace(cmd.Example))
	own, _ := f.describe()
	referenceFlags(page, own)
}

func referenceFlags(page *strings.Builder, flags []flagHelp) {
	if len(flags) > 0 {
		page.WriteString("\n| Flag | Meaning |\n|---|---|\n")
	}
	for _, fl := range flags {
		fmt.Fprintf(page, "| `%s` | %s |\n", strings.ReplaceAll(fl.form, "|", `\|`), markdownText(fl.text))
	}
}

var markdownText = strings.NewReplacer("|", `\|`, "*", `\*`, "<", `\<`, "$", `\$`).Replace
