package cli

import (
	"flag"
	"strings"
	"testing"
)

type outcome struct {
	out, err string
	status   int
}

// runLine runs a command line that needs no agent.
func runLine(t *testing.T, env map[string]string, argv ...string) outcome {
	t.Helper()
	var out, errOut strings.Builder
	console := &Console{In: strings.NewReader(""), Out: &out, Err: &errOut, Getenv: func(name string) string { return env[name] }}
	status := Main(t.Context(), console, argv)
	return outcome{out: out.String(), err: errOut.String(), status: status}
}

func TestCommandLines(t *testing.T) {
	for line, want := range map[string]outcome{
		"legate":                      {err: "Usage: legate COMMAND", status: 127},
		"legate -help":                {out: "Commands:"},
		"legate help kv put":          {out: "Usage: legate kv put [flags]"},
		"/usr/bin/consul kv put -h":   {out: "consul kv put app/port"},
		"legate kv":                   {err: "export", status: 1},
		"legate catalgo":              {err: "Did you mean `legate catalog`?", status: 127},
		"legate keyring -list":        {err: "force-leave -prune", status: 127},
		"legate snapshot agent":       {err: "snapshot.interval", status: 1},
		"legate kv gte":               {err: "Did you mean `legate kv get`?", status: 1},
		"legate kv get -recurs":       {err: "did you mean -recurse?", status: 1},
		"legate kv get a -recurse":    {err: "flags must come before", status: 1},
		"legate lock prefix":          {err: "too few arguments", status: 1},
		"legate --version":            {out: "Legate v"},
		"consul version":              {out: "Consul v"},
		"legate version -format=json": {out: `"LegateVersion"`},
		"legate version -format=xml":  {err: "expected pretty or json", status: 1},
		"legate completion bash":      {out: "complete -o default -C legate legate"},

		"legate kv put":                       {err: "Missing KEY argument", status: 1},
		"legate kv put -cas a b":              {err: "Must specify -modify-index", status: 1},
		"legate kv put -acquire a":            {err: "Missing -session", status: 1},
		"legate kv put -base64 a !!":          {err: "Cannot base 64 decode", status: 1},
		"legate kv put a @/no/such/file":      {err: "/no/such/file", status: 1},
		"legate kv delete":                    {err: "Missing KEY argument", status: 1},
		"legate kv delete -modify-index=1 a":  {err: "without -cas", status: 1},
		"legate kv import {":                  {err: "Cannot unmarshal data", status: 1},
		`legate kv import [{"value":"eA=="}]`: {err: "entry 1", status: 1},
		"legate kv import {}":                 {err: "found an unexpected object on line 1", status: 1},
		"legate kv put -ttl=5 a":              {err: `"5" for flag -ttl: expected a duration with a unit`, status: 1},
		"legate kv put -flags=-1 a":           {err: "-flags: expected a whole number from 0", status: 1},
		"legate kv put -cas=maybe a":          {err: "-cas: expected true or false", status: 1},
		"legate event":                        {err: "Event name must be specified", status: 1},
		"legate event -name=x -tag=y":         {err: "without service filter", status: 1},
		"legate event -name=x -node=(":        {err: "node filter regexp", status: 1},
		"legate lock -n=0 p true":             {err: "must be positive", status: 1},

		"legate connect proxy":                                  {err: "-sidecar-for or -proxy-id must be specified", status: 1},
		"legate connect proxy -service=a":                       {err: "nothing to do", status: 1},
		"legate connect proxy -service=a -listen=:1":            {err: "go together", status: 1},
		"legate connect proxy -service=a -upstream=db":          {err: "expected NAME:PORT", status: 1},
		"legate connect proxy -service=a -upstream=db:70000":    {err: "from 1 to 65535", status: 1},
		"legate connect proxy -sidecar-for=a -upstream=db:1":    {err: "the registration says", status: 1},
		"legate connect proxy -sidecar-for=a -log-level=chatty": {err: "-log-level", status: 1},
	} {
		// No line may get as far as an agent; one that did would fail on this path.
		got := runLine(t, map[string]string{"LEGATE_HTTP_ADDR": "unix://" + t.TempDir() + "/none"}, strings.Fields(line)...)
		if got.status != want.status || !strings.Contains(got.out, want.out) || !strings.Contains(got.err, want.err) ||
			(got.out == "") != (want.out == "") || (got.err == "") != (want.err == "") {
			t.Errorf("%s:\n got %+v\nwant %+v", line, got, want)
		}
	}
}

func TestCompletion(t *testing.T) {
	for line, want := range map[string]string{
		"legate cat":           "catalog\n",
		"legate kv ":           "delete\nexport\nget\nimport\nput\n",
		"legate kv get -re":    "-recurse\n",
		"legate kv get app/ x": "",
	} {
		if got := runLine(t, map[string]string{"COMP_LINE": line}, "legate").out; got != want {
			t.Errorf("%q completes to %q, want %q", line, got, want)
		}
	}
}

func TestParseUpstream(t *testing.T) {
	for text, want := range map[string]string{
		"db:1":              `127.0.0.1:1 "db"`,
		"db.service::1":     `127.0.0.1:1 "db"`,
		"db.v2:0.0.0.0:1":   `0.0.0.0:1 "db.v2"`,
		"near.query:[::]:1": `[::]:1 query "near"`,
	} {
		upstream, err := parseUpstream(text)
		if got := upstream.Listen.Address + " " + upstream.Target.String(); err != nil || got != want {
			t.Errorf("%s: %s, %v; want %s", text, got, err, want)
		}
	}
}

func TestEveryCommandHasItsHelp(t *testing.T) {
	all := allCommands()
	for i, cmd := range all {
		if found, _ := all.find(strings.Fields(cmd.Name)); found.Name != cmd.Name || i > 0 && all[i-1].Name == cmd.Name {
			t.Errorf("%q has no parent, or is declared twice", cmd.Name)
		}
		if cmd.Synopsis == "" || strings.HasSuffix(cmd.Synopsis, ".") {
			t.Errorf("%q needs a synopsis, without a full stop", cmd.Name)
		}
		if cmd.Setup != nil && !strings.Contains(cmd.Example, "legate "+cmd.Name) {
			t.Errorf("%q has no example of itself", cmd.Name)
		}
		f, _ := cmd.flags()
		f.VisitAll(func(fl *flag.Flag) {
			if fl.Usage == "" {
				t.Errorf("%s -%s has no help", cmd.Name, fl.Name)
			}
		})
	}
}
