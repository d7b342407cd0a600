package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/legate-mesh/legate/internal/interrupt"
	"github.com/legate-mesh/legate/internal/tunnel"
)

// sshFailure is the status with which ssh reports a failure of its own.
const sshFailure = 255

func sshCommands() []Command {
	return []Command{{
		Name:     "ssh",
		Synopsis: "Log in to a node or a service with your own ssh",
		Args:     "[USER@]TARGET [COMMAND...]",
		Help: `Runs the ssh on your PATH, with your own keys and settings, over a forward to the target's port 22. The exit status is ssh's.

TARGET is service/NAME, node/NAME, or a node's bare name. ssh knows it as NAME.node.legate or NAME.service.legate, both in known_hosts and for Host blocks in ~/.ssh/config.`,
		Example: "legate ssh admin@node/mac-7\nlegate ssh -wait 2m -i ~/.ssh/ci admin@service/build-vm uname -a",
		Setup:   setupSSH,
	}}
}

func setupSSH(f *Flags) Action {
	agent := f.Agent()
	waitFlag(f)
	var options []string
	for name, usage := range map[string]string{
		"p": "The `port` of the target's sshd.",
		"i": "An identity `file`, for ssh.",
		"l": "The `user` to log in as, for ssh.",
		"F": "A configuration `file`, for ssh.",
		"o": "An `option` for ssh, such as StrictHostKeyChecking=accept-new. May be repeated.",
		"L": "A local `forwarding`, for ssh. May be repeated.",
	} {
		f.Func(name, usage, func(value string) error { options = append(options, "-"+name, value); return nil })
	}
	for name, usage := range map[string]string{"t": "Have ssh ask for a terminal.", "A": "Have ssh forward your agent.", "v": "Have ssh say what it does."} {
		f.BoolFunc(name, usage, func(string) error { options = append(options, "-"+name); return nil })
	}
	return func(ctx context.Context, c *Console, args []string) error {
		user, request, err := parseLogin(args[0])
		if err != nil {
			return err
		}
		if _, err := agent.Config(); err != nil {
			return err
		}
		self, err := os.Executable()
		if err != nil {
			return fmt.Errorf("finding this program, for ssh's ProxyCommand: %w", err)
		}
		if user != "" {
			options = append(options, "-l", user)
		}
		host, command := hostName(request), args[1:]
		if len(command) > 0 && command[0] == "--" {
			command = command[1:]
		}
		// ssh takes the first value of an option, so the user's come before ours.
		words := slices.Concat(options, []string{"-o", "ProxyCommand=" + sshProxyCommand(self, f, request), "-o", "HostKeyAlias=" + host, "--", host}, command)
		return runSSH(ctx, c, words, agent.tokenEnvironment())
	}
}

// parseLogin reads [USER@]TARGET. Both a user and a name may hold an @, but only a target a slash.
func parseLogin(text string) (user string, request tunnel.Request, err error) {
	front, _, _ := strings.Cut(text, "/")
	if at := strings.LastIndex(front, "@"); at >= 0 {
		user, text = text[:at], text[at+1:]
	}
	request, err = parseMachine(text)
	return user, request, err
}

// hostName is the same for one target, whatever the way to it, and differs between targets.
func hostName(request tunnel.Request) string {
	kind, name, _ := strings.Cut(request.Target(), "/")
	var host strings.Builder
	for i, b := range []byte(strings.ToLower(name)) {
		if b >= 'a' && b <= 'z' || b >= '0' && b <= '9' || b == '_' || i > 0 && (b == '-' || b == '.') {
			host.WriteByte(b)
		} else {
			fmt.Fprintf(&host, "+%02x", b)
		}
	}
	return host.String() + "." + kind + ".legate"
}

// sshProxyCommand repeats the flags that say how to reach the target, but for the token, which any user could read there.
func sshProxyCommand(self string, f *Flags, request tunnel.Request) string {
	words := []string{self, "port-forward", "-stdio"}
	f.Visit(func(given *flag.Flag) {
		if given.Name == "wait" || f.shared[given.Name] && given.Name != "token" {
			words = append(words, "-"+given.Name+"="+given.Value.String())
		}
	})
	words = append(words, request.Target())
	for i, word := range words {
		words[i] = strings.ReplaceAll(commandWord(word), "%", "%%") // ssh expands % before the shell sees it
	}
	return strings.Join(words, " ") + " %p"
}

// commandWord quotes a word for whatever runs a ProxyCommand.
func commandWord(word string) string {
	if runtime.GOOS == "windows" {
		return `"` + strings.ReplaceAll(word, `"`, `\"`) + `"`
	}
	return shellWord(word)
}

// tokenEnvironment hands -token to a child. A token file in the environment would win over it.
func (a *AgentFlags) tokenEnvironment() []string {
	if a.Token == "" {
		return nil
	}
	return []string{"LEGATE_HTTP_TOKEN=" + a.Token, "LEGATE_HTTP_TOKEN_FILE="}
}

// runSSH keeps ssh in this process group, where it can ask for a password on the terminal.
func runSSH(ctx context.Context, c *Console, args, env []string) error {
	ctx, stop := interrupt.Context(ctx)
	defer stop()
	ssh := exec.CommandContext(ctx, "ssh", args...)
	ssh.Stdin, ssh.Stdout, ssh.Stderr, ssh.Env = c.In, c.Out, c.Err, append(os.Environ(), env...)
	ssh.Cancel, ssh.WaitDelay = func() error { return ssh.Process.Signal(syscall.SIGTERM) }, 2*time.Second
	err := ssh.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		if exit.ExitCode() < 0 {
			return Exit(sshFailure)
		}
		return Exit(exit.ExitCode())
	}
	if errors.Is(err, exec.ErrNotFound) {
		return errors.New("there is no ssh on the PATH: install OpenSSH's client, or point another one at `legate port-forward`")
	}
	return err
}
