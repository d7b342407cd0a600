package workload

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/apiclient"
	"github.com/legate-mesh/legate/internal/jobspec"
	"github.com/legate-mesh/legate/internal/model"
)

// A planner gives each instance of a job its ports, directories and programs. It starts nothing.
type planner struct {
	runner *runner
	job    Job
	node   model.Node
	ip     string
	root   string // the run's directory
	output *output

	free   []int // the dynamic ports that are left
	faults []error
}

// ownNode returns the agent's node, or an empty one for a token that may not read it.
func (r *runner) ownNode(ctx context.Context) (node model.Node, err error) {
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	_, err = r.client.Raw().Query("/v1/agent/node", &node, new(api.QueryOptions).WithContext(ctx))
	if apiclient.Status(err) == http.StatusForbidden && !apiclient.IsUnknownToken(err) {
		r.Log.Warn("the token lacks node:read on the agent's node, so tasks are registered at " + loopback)
		return node, nil
	}
	return node, explainMissingRoute(err)
}

// plan returns the job's allocations, or all that stands in their way.
func (p *planner) plan() (allocations []*allocation, err error) {
	dynamic := 0
	for _, g := range p.job.Spec.Groups {
		dynamic += g.Count * len(g.Ports)
	}
	if p.free, err = freePorts(dynamic); err != nil {
		return nil, err
	}
	for _, g := range p.job.Spec.Groups {
		for index := range g.Count {
			allocations = append(allocations, p.allocate(g, index))
		}
	}
	p.labelTasks(allocations)
	return allocations, errors.Join(p.faults...)
}

// note keeps a fault once, though each instance of a group meets it.
func (p *planner) note(err error) {
	if err != nil && !slices.ContainsFunc(p.faults, func(old error) bool { return old.Error() == err.Error() }) {
		p.faults = append(p.faults, err)
	}
}

func (p *planner) allocate(g *jobspec.Group, index int) *allocation {
	at := jobspec.Placement{ID: model.NewID(), Index: index, Node: p.node, IP: p.ip, Ports: map[string]int{}}
	at.Dir = filepath.Join(p.root, at.ID)
	for _, port := range g.Ports {
		at.Ports[port.Label] = p.portFor(port)
	}
	spec, err := g.Allocate(at)
	p.note(err)
	a := &allocation{runner: p.runner, group: g, at: at, services: spec.Services}
	for i := range spec.Services {
		p.note(requireFreeUpstreams(&spec.Services[i].Definition))
	}
	for _, spec := range spec.Tasks {
		t := &task{spec: spec, output: p.output, env: p.runner.baseEnvironment()}
		maps.Copy(t.env, spec.Runtime)
		if t.program, err = findProgram(jobspec.Expand(spec.Command, t.env), p.job.Dir); err != nil {
			p.note(fmt.Errorf("%s: task %q cannot start: %w", spec.Where, spec.Name, err))
		}
		a.tasks = append(a.tasks, t)
	}
	return a
}

func (p *planner) portFor(port jobspec.Port) int {
	if port.Static == 0 {
		number := p.free[0]
		p.free = p.free[1:]
		return number
	}
	for _, host := range []string{p.ip, loopback} {
		if err := requireFree(host, port.Static); err != nil {
			p.note(fmt.Errorf("%s: port %q: %w", port.Where, port.Label, err))
			break
		}
	}
	return port.Static
}

// findProgram looks for a name on PATH. A relative path starts at the job file, or else here.
func findProgram(command, jobDir string) (string, error) {
	path, err := exec.LookPath(command)
	if !filepath.IsAbs(command) && filepath.Base(command) != command {
		if beside, err := exec.LookPath(jobDir + string(filepath.Separator) + command); err == nil {
			return filepath.Abs(beside)
		}
	}
	if err != nil {
		return "", err
	}
	return filepath.Abs(path)
}

// labelTasks adds the group and the instance to a task's name, where they are needed to tell tasks apart.
func (p *planner) labelTasks(allocations []*allocation) {
	groups := map[string]int{} // how many have a task of each name
	for _, a := range allocations {
		for _, t := range a.tasks {
			if a.at.Index == 0 {
				groups[t.spec.Name]++
			}
		}
	}
	for _, a := range allocations {
		for _, t := range a.tasks {
			if t.label = t.spec.Name; groups[t.spec.Name] > 1 {
				t.label = a.group.Name + "." + t.label
			}
			if a.group.Count > 1 {
				t.label += "." + strconv.Itoa(a.at.Index)
			}
			t.log = p.runner.Log.With("task", t.label)
		}
	}
}
