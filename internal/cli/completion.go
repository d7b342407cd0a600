package cli

import (
	"context"
	"slices"
	"strconv"
	"strings"
)

// Each script has the shell run the program with the line so far in COMP_LINE.
// That is also how Consul's own completion is installed, so it keeps working.
var completionScripts = map[string]string{
	"bash": "complete -o default -C PROGRAM PROGRAM\n",
	"zsh":  "autoload -U +X bashcompinit && bashcompinit\ncomplete -o default -C PROGRAM PROGRAM\n",
	"fish": "complete -c PROGRAM -a '(COMP_LINE=(commandline -cp) PROGRAM)'\n",
}

func completionCommands() []Command {
	return []Command{{
		Name:     "completion",
		Synopsis: "Print the script that completes commands and flags in a shell",
		Args:     "bash|zsh|fish",
		Example:  "legate completion bash >> ~/.bashrc",
		Setup: func(*Flags) Action {
			return func(_ context.Context, c *Console, args []string) error {
				script, known := completionScripts[args[0]]
				if !known {
					return Usagef("no completion for the shell %q: expected bash, zsh or fish", args[0])
				}
				c.Printf("%s", strings.ReplaceAll(script, "PROGRAM", c.Program))
				return nil
			}
		},
	}}
}

// completionRequest returns the line up to the cursor, if a shell is asking for completions.
func completionRequest(c *Console, words []string) (line string, ok bool) {
	line = c.Getenv("COMP_LINE")
	typed := strings.Fields(line)
	// bash passes the program's name first. Other arguments mean that we were
	// run in earnest, by the completion function of some other program.
	if len(typed) == 0 || len(words) > 0 && words[0] != typed[0] {
		return "", false
	}
	if point, err := strconv.Atoi(c.Getenv("COMP_POINT")); err == nil && point > 0 && point < len(line) {
		line = line[:point]
	}
	return line, true
}

// complete returns the commands or flags that the last word of line could become.
func (t tree) complete(line string) []string {
	words := strings.Fields(line)
	if strings.HasSuffix(line, " ") {
		words = append(words, "")
	}
	if len(words) < 2 {
		return nil
	}
	partial := words[len(words)-1]
	cmd, rest := t.find(words[1 : len(words)-1])
	var candidates []string
	if strings.HasPrefix(partial, "-") {
		f, _ := cmd.flags()
		for _, name := range append(f.names(), "help") {
			candidates = append(candidates, "-"+name)
		}
	} else if len(rest) == 0 {
		candidates = t.childWords(cmd)
	}
	return slices.DeleteFunc(candidates, func(word string) bool { return !strings.HasPrefix(word, partial) })
}
