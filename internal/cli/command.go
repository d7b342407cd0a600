// Package cli is the legate command line: a frame that finds a command, parses
// its flags and turns its error into an exit status, and one file for each
// family of commands.
//
// Results go to standard output and everything else to standard error. Apart
// from `agent`, a command reaches an agent only through its public API.
package cli

import (
	"context"
	"slices"
	"strings"
)

// A Command is one node of the command tree.
type Command struct {
	// Name is the whole path, such as "kv get". Its parent must exist too.
	Name string
	// Synopsis is one line that starts with a capital and has no full stop.
	Synopsis string
	// Args names the arguments, and the frame checks their number against it:
	// "KEY [VALUE]" takes one or two, "FILE..." one or more, "[ARG...]" any.
	Args string
	// Help is optional paragraphs of plain text.
	Help string
	// Example is one or more command lines, each starting with "legate".
	// Lines that start with "#" are comments.
	Example string
	// Setup declares the flags and returns what to run once they are parsed.
	// It must do nothing else, since help and completion call it too. It is
	// nil for a command that only groups others.
	Setup func(f *Flags) Action
}

// An Action runs a command. See Failf for how its error is reported.
type Action func(ctx context.Context, c *Console, args []string) error

// tree is every command, sorted by name.
type tree []Command

func allCommands() tree {
	all := slices.Concat(
		aclCommands(),
		agentCommands(),
		caCommands(),
		catalogCommands(),
		completionCommands(),
		configCommands(),
		connectCommands(),
		demoCommands(),
		diagnoseCommands(),
		eventCommands(),
		forwardCommands(),
		importCommands(),
		intentionCommands(),
		joinTokenCommands(),
		keygenCommands(),
		kvCommands(),
		lockCommands(),
		loginCommands(),
		maintCommands(),
		memberCommands(),
		operatorCommands(),
		runCommands(),
		runtimeCommands(),
		serviceCommands(),
		snapshotCommands(),
		sshCommands(),
		tlsCommands(),
		versionCommands(),
		vncCommands(),
		watchCommands(),
	)
	slices.SortFunc(all, func(a, b Command) int { return strings.Compare(a.Name, b.Name) })
	return all
}

// find follows words down the tree as far as they name commands, and returns
// the rest. The root is the zero Command.
func (t tree) find(words []string) (cmd Command, rest []string) {
	for len(words) > 0 {
		children := t.children(cmd)
		i := slices.IndexFunc(children, func(child Command) bool { return child.word() == words[0] })
		if i < 0 {
			break
		}
		cmd, words = children[i], words[1:]
	}
	return cmd, words
}

func (t tree) children(parent Command) []Command {
	var children []Command
	for _, cmd := range t {
		if cmd.parentName() == parent.Name {
			children = append(children, cmd)
		}
	}
	return children
}

func (t tree) childWords(parent Command) []string {
	var words []string
	for _, child := range t.children(parent) {
		words = append(words, child.word())
	}
	return words
}

// word is the last word of the name.
func (cmd Command) word() string { return cmd.Name[strings.LastIndex(cmd.Name, " ")+1:] }

func (cmd Command) parentName() string { return cmd.Name[:max(0, strings.LastIndex(cmd.Name, " "))] }

// flags returns the command's declared flags, and its action if it has one.
func (cmd Command) flags() (*Flags, Action) {
	f := newFlags(cmd.Name)
	if cmd.Setup == nil {
		return f, nil
	}
	return f, cmd.Setup(f)
}

// argBounds reads Args. most is negative when there is no upper bound.
func (cmd Command) argBounds() (least, most int) {
	depth := 0
	for word := range strings.FieldsSeq(cmd.Args) {
		// "[LOCAL:]REMOTE" is required: only a word wholly in brackets is optional.
		wasInside := depth > 0
		depth += strings.Count(word, "[") - strings.Count(word, "]")
		bracketed := word[0] == '[' && (depth > 0 || strings.HasSuffix(strings.TrimSuffix(word, "..."), "]"))
		if !wasInside && !bracketed {
			least++
		}
		most++
	}
	if strings.Contains(cmd.Args, "...") {
		most = -1
	}
	return least, most
}
