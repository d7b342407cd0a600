package jobspec

import (
	"cmp"
	"math"
	"path/filepath"
	"strings"
	"time"

	"github.com/legate-mesh/legate/internal/child"
)

const defaultKillTimeout = 5 * time.Second

// defaultRestart is Nomad's for a service job.
var defaultRestart = Restart{Attempts: 2, Interval: 30 * time.Minute, Delay: 15 * time.Second}

func (in *instance) readTask(b *block, restart Restart) {
	b.ignore("resources", "logs", "consul", "identity", "shutdown_delay")
	if b.label != "" && (b.label == SharedDir || b.label == "." || !filepath.IsLocal(b.label) || strings.ContainsAny(b.label, `/\`)) {
		b.faultf("task %q: the name must do for a directory, and %q is taken", b.label, SharedDir)
	}
	task := Task{Name: b.label, Dir: filepath.Join(in.at.Dir, b.label)}
	b.runtime["NOMAD_TASK_NAME"] = task.Name
	b.runtime["NOMAD_TASK_DIR"] = filepath.Join(task.Dir, LocalDir)
	b.runtime["NOMAD_SECRETS_DIR"] = filepath.Join(task.Dir, SecretsDir)
	b.runtime.setMeta(b.pairs("meta"))
	task.Runtime, task.Env = b.runtime.environment(), b.pairs("env")
	for name, value := range task.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00") {
			b.faultf("env %.64q cannot be put in an environment", name)
		}
	}
	b.runtime = b.runtime.with(task.Env)

	task.readCommand(b)
	task.Restart = readRestart(b, restart)
	task.KillTimeout = b.duration("kill_timeout", defaultKillTimeout)
	if name := b.text("kill_signal"); name != "" {
		if task.KillSignal = child.SignalNamed(name); task.KillSignal == 0 {
			b.refusef("kill_signal", `kill_signal is %.40q: use a name such as "SIGTERM"`, name)
		}
	}
	for _, service := range b.all("service") {
		in.readService(service, task.Name)
	}
	b.finish()
	in.Tasks = append(in.Tasks, task)
}

func (t *Task) readCommand(b *block) {
	b.require("driver")
	driver, config := b.text("driver"), b.one("config")
	switch {
	case driver != "raw_exec" && driver != "":
		b.refusef("driver", `driver %.40q needs Nomad: use "raw_exec", or `+"`nomad job run`", driver)
		return // its config has other settings
	case config == nil:
		b.faultf(`task %q needs config { command = "PROGRAM" }`, t.Name)
		return
	}
	command, known := config.lookup("command", "a string")
	if !config.has("command") || known && command == "" {
		config.refusef("command", "config needs command")
	}
	t.Command, t.Args, t.Where = command, config.list("args"), b.where(config.lineOf("command"))
	if t.WorkDir = cmp.Or(config.text("work_dir"), t.Dir); config.has("work_dir") && !filepath.IsAbs(t.WorkDir) {
		config.refusef("work_dir", "work_dir must be an absolute path")
	}
	config.finish()
}

// readRestart lays the restart block of b, if it has one, over the policy around it.
func readRestart(b *block, policy Restart) Restart {
	if b = b.one("restart"); b == nil {
		return policy
	}
	b.ignore("render_templates")
	policy.Attempts = b.number("attempts", policy.Attempts, 0, math.MaxInt32)
	policy.Interval = b.duration("interval", policy.Interval)
	policy.Delay = b.duration("delay", policy.Delay)
	if mode := b.choice("mode", "fail", "delay"); b.has("mode") {
		policy.Wait = mode == "delay"
	}
	if policy.Interval == 0 {
		b.refusef("interval", "interval must be more than zero")
	}
	b.finish()
	return policy
}
