package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/legate-mesh/legate/internal/document"
)

// exitUnknownCommand is Consul's status for a command that it does not have.
const exitUnknownCommand = 127

// Main runs the command line argv, whose first word is the program, and returns the exit status.
func Main(ctx context.Context, c *Console, argv []string) int {
	c.Program = "legate"
	if strings.TrimSuffix(filepath.Base(argv[0]), ".exe") == "consul" {
		c.Program = "consul"
	}
	return allCommands().run(ctx, c, argv[1:])
}

func (t tree) run(ctx context.Context, c *Console, words []string) int {
	if line, ok := completionRequest(c, words); ok {
		for _, candidate := range t.complete(line) {
			c.Println(candidate)
		}
		return 0
	}
	if len(words) > 0 {
		switch words[0] {
		case "-v", "-version", "--version":
			words = append([]string{"version"}, words[1:]...)
		case "help":
			words = append(slices.Clone(words[1:]), "-help")
		}
	}
	cmd, rest := t.find(words)
	if cmd.Setup == nil {
		return t.runGroup(c, cmd, rest)
	}
	f, action := cmd.flags()
	f.getenv = c.Getenv
	err := f.Parse(rest)
	switch {
	case errors.Is(err, flag.ErrHelp):
		t.writeHelp(c.Out, c.Program, cmd)
		return 0
	case err != nil:
		err = flagError(f, err)
	default:
		if err = checkArgs(cmd, f.Args()); err == nil {
			err = action(ctx, c, f.Args())
		}
	}
	return report(c, cmd, err)
}

// runGroup handles words that stop at a command which only groups others.
func (t tree) runGroup(c *Console, group Command, rest []string) int {
	status := 1
	if group.Name == "" {
		status = exitUnknownCommand
	}
	switch {
	case len(rest) == 0:
		t.writeHelp(c.Err, c.Program, group)
	case slices.Contains([]string{"-h", "-help", "--help"}, rest[0]):
		t.writeHelp(c.Out, c.Program, group)
		return 0
	case leftOutReason(group, rest[0]) != "":
		c.Warnf("Legate leaves out Consul's %q: %s.", rest[0], leftOutReason(group, rest[0]))
	case strings.HasPrefix(rest[0], "-"):
		c.Warnf("Flags go after the command's name. Run `%s -help` for the commands.", invocation(c.Program, group))
	default:
		path := invocation(c.Program, group)
		c.Warnf("`%s` has no command %q.", path, rest[0])
		if near := document.Nearest(rest[0], t.childWords(group)); near != "" {
			c.Warnf("Did you mean `%s %s`?", path, near)
		}
		c.Warnf("Run `%s -help` for the list.", path)
	}
	return status
}

func flagError(f *Flags, err error) error {
	if name, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -"); unknown {
		if near := document.Nearest(name, f.names()); near != "" {
			return Usagef("%v (did you mean -%s?)", err, near)
		}
	}
	// Package flag does not say what it could not parse a value as.
	if start, vague := strings.CutSuffix(err.Error(), ": parse error"); vague {
		if faulty := f.Lookup(start[strings.LastIndex(start, " -")+len(" -"):]); faulty != nil {
			return Usagef("%s: expected %s", start, expectedBy(faulty))
		}
	}
	return Usagef("%v", err)
}

// expectedBy describes the values of a flag of one of package flag's own types.
func expectedBy(f *flag.Flag) string {
	switch kind, _ := flag.UnquoteUsage(&flag.Flag{Value: f.Value}); kind {
	case "duration":
		return "a duration with a unit, such as 30s, 5m or 24h"
	case "int":
		return "a whole number"
	case "uint":
		return "a whole number from 0"
	case "float":
		return "a number"
	}
	return "true or false"
}

func checkArgs(cmd Command, args []string) error {
	least, most := cmd.argBounds()
	switch {
	case len(args) < least:
		return Usagef("too few arguments: expected %s, got %d", cmd.Args, len(args))
	case most < 0 || len(args) <= most:
		return nil
	case slices.ContainsFunc(args[most:], func(arg string) bool { return len(arg) > 1 && arg[0] == '-' }):
		return Usagef("too many arguments: flags must come before the first argument")
	case most == 0:
		return Usagef("too many arguments: expected none, got %d", len(args))
	default:
		return Usagef("too many arguments: expected %s, got %d", cmd.Args, len(args))
	}
}

// exitError ends the program with a status and a message that is printed as it is.
type exitError struct {
	status  int
	message string
}

func (e *exitError) Error() string { return e.message }

// Failf makes an Action print exactly this line on standard error and exit with
// status, for messages and statuses that scripts know from Consul. Any other
// error is printed after "Error: ", with status 1.
func Failf(status int, format string, args ...any) error {
	return &exitError{status: status, message: fmt.Sprintf(format, args...)}
}

// Exit makes an Action exit with status and print nothing more.
func Exit(status int) error { return &exitError{status: status} }

type usageError struct{ message string }

func (e *usageError) Error() string { return e.message }

// Usagef reports a command line that is wrong in itself, and points to the help.
func Usagef(format string, args ...any) error {
	return &usageError{message: fmt.Sprintf(format, args...)}
}

func report(c *Console, cmd Command, err error) int {
	if err == nil {
		return 0
	}
	// The agent's answer has only Consul's words.
	if strings.HasSuffix(err.Error(), "(ACL support disabled)") {
		defer c.Warnf("To turn ACLs on, start each agent with `acl { enabled = true }` in its configuration.")
	}
	if exit, ok := errors.AsType[*exitError](err); ok {
		if exit.message != "" {
			c.Warnf("%s", exit.message)
		}
		return exit.status
	}
	c.Warnf("Error: %v", err)
	if _, ok := errors.AsType[*usageError](err); ok {
		c.Warnf("Run `%s -help` for its usage.", invocation(c.Program, cmd))
	}
	return 1
}
