package jobspec

import (
	"maps"
	"regexp"
	"strings"

	"github.com/legate-mesh/legate/internal/model"
)

// maxCount bounds the instances of one group.
const maxCount = 1024

var portLabel = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

func readJob(b *block) *Job {
	b.ignore("datacenters", "type", "update", "id", "name", "region", "namespace", "node_pool", "priority", "all_at_once", "reschedule", "migrate", "ui")
	job := &Job{Name: b.label}
	meta, restart := b.pairs("meta"), readRestart(b, defaultRestart)
	for _, inner := range b.labelled("group") {
		g := &Group{Name: inner.label, job: job.Name, meta: maps.Clone(meta), outer: restart, source: inner}
		g.check()
		job.Groups = append(job.Groups, g)
	}
	for _, task := range b.labelled("task") {
		task.faultf(`task %q must be inside a group "NAME" { }`, task.label)
	}
	if len(job.Groups) == 0 {
		b.faultf(`job %q has no group "NAME" { }`, job.Name)
	}
	b.finish()
	b.claimed = nil
	return job
}

// check reads what all the instances share, and then tries one out on made-up ports.
func (g *Group) check() {
	b := g.source
	g.Count = b.number("count", 1, 0, maxCount)
	maps.Copy(g.meta, b.pairs("meta"))
	if network := b.one("network"); network != nil {
		g.readNetwork(network)
	}
	trial := Placement{ID: model.NewID(), IP: "127.0.0.1", Dir: "/", Ports: map[string]int{}, Node: model.Node{Node: "node", Datacenter: "dc1"}}
	for i, port := range g.Ports {
		if trial.Ports[port.Label] = port.Static; port.Static == 0 {
			trial.Ports[port.Label] = maxPort - i
		}
	}
	g.read(trial)
}

func (g *Group) readNetwork(b *block) {
	b.ignore("mbits")
	if mode := b.text("mode"); mode != "" && mode != "host" {
		b.refusef("mode", `network mode %.40q needs Nomad: use "host", or `+"`nomad job run`", mode)
	}
	for _, inner := range b.labelled("port") {
		if inner.label != "" && !portLabel.MatchString(inner.label) {
			inner.faultf("port %q: a label has only letters, digits, '-' and '_'", inner.label)
		}
		port := Port{Label: inner.label, Static: inner.number("static", 0, 0, maxPort), Where: b.where(inner.lineOf("static"))}
		b.claim(inner.lineOf("static"), port.Static, g.Count, "port "+port.Label)
		inner.finish()
		g.Ports = append(g.Ports, port)
	}
	b.finish()
}

// Allocate returns one instance of the group. It is not safe for concurrent use within a Job.
func (g *Group) Allocate(at Placement) (Allocation, error) {
	allocation := g.read(at)
	return allocation, g.source.takeFaults()
}

// instance is one instance of a group while it is being read.
type instance struct {
	Allocation
	group *Group
	at    Placement
	tasks []string
	// native has the line of each task's native service.
	native map[string]int
}

func (g *Group) read(at Placement) Allocation {
	b := g.source.again(g.variables(at))
	b.ignore("count", "meta", "network") // check has read them
	b.ignore("update", "reschedule", "migrate", "ephemeral_disk", "disconnect", "consul", "shutdown_delay")
	in := &instance{group: g, at: at, native: map[string]int{}}
	tasks := b.labelled("task")
	if len(tasks) == 0 {
		b.faultf(`group %q has no task "NAME" { }`, g.Name)
	}
	for _, task := range tasks {
		in.tasks = append(in.tasks, task.label)
	}
	// Services come first, since their upstreams add to the tasks' variables.
	for _, service := range b.all("service") {
		in.readService(service, "")
	}
	restart := readRestart(b, g.outer)
	for _, task := range tasks {
		in.readTask(task.again(b.runtime.with(in.upstreamVariables())), restart)
	}
	b.finish()
	return in.Allocation
}

func (in *instance) taskList() string { return `"` + strings.Join(in.tasks, `", "`) + `"` }
