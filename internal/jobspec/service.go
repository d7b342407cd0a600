package jobspec

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"github.com/legate-mesh/legate/internal/model"
)

// readService reads a service of the group or, if owner is set, of that task.
func (in *instance) readService(b *block, owner string) {
	faults := len(b.faults)
	b.ignore("canary_tags", "canary_meta", "on_update", "identity", "cluster")
	base := strings.TrimSuffix(in.group.job+"-"+in.group.Name+"-"+owner, "-")
	b.runtime = b.runtime.with(variables{"JOB": in.group.job, "TASKGROUP": in.group.Name, "TASK": owner, "BASE": base})
	if provider := b.text("provider"); provider != "" && provider != "consul" {
		b.refusef("provider", `provider %.40q needs Nomad: use "consul"`, provider)
	}
	b.choice("address_mode", "auto", "host")

	s := Service{Task: cmp.Or(in.readTaskName(b), owner), Definition: model.ServiceDefinition{
		Name: cmp.Or(b.text("name"), base), Address: cmp.Or(b.text("address"), in.at.IP), Port: in.readPort(b, "port"),
		Tags: b.list("tags"), Meta: b.pairs("meta"), EnableTagOverride: b.flag("enable_tag_override"),
	}}
	def := &s.Definition
	def.ID = fmt.Sprintf("%s-%.8s", def.Name, in.at.ID)
	if slices.ContainsFunc(in.Services, func(other Service) bool { return other.Definition.Name == def.Name }) {
		def.ID += "-" + strconv.Itoa(len(in.Services))
	}
	if weights := b.one("weights"); weights != nil {
		def.Weights = &model.WeightsDefinition{Passing: new(weights.number("passing", 1, 1, maxPort)), Warning: new(weights.number("warning", 1, 0, maxPort))}
		weights.finish()
	}
	if mesh := b.one("connect"); mesh != nil {
		def.Connect = in.readConnect(mesh, owner)
	}
	if s.Native() {
		in.bindNative(b, &s)
	}
	for _, check := range b.all("check") {
		in.readCheck(check, &s, b.has("port"))
	}
	b.finish()
	if len(b.faults) == faults { // or it would repeat them in other words
		if err := def.Validate(); err != nil {
			b.faultf("service %.100q: %v", def.Name, err)
		}
	}
	in.Services = append(in.Services, s)
}

// readTaskName returns the task that a service or a check names, if it names one.
func (in *instance) readTaskName(b *block) string {
	name := b.text("task")
	if name != "" && !slices.Contains(in.tasks, name) {
		b.refusef("task", "task %.64q is not in group %q, which has %s", name, in.group.Name, in.taskList())
	}
	return name
}

// impliedTask returns the group's only task. With several, what must name one.
func (in *instance) impliedTask(b *block, what string) string {
	if len(in.tasks) == 1 {
		return in.tasks[0]
	}
	if len(in.tasks) > 1 {
		b.faultf("%s needs task = NAME, since group %q has several: %s", what, in.group.Name, in.taskList())
	}
	return ""
}

func (in *instance) bindNative(b *block, s *Service) {
	if s.Task == "" {
		s.Task = in.impliedTask(b, fmt.Sprintf("native service %.100q", s.Definition.Name))
	}
	if line, bound := in.native[s.Task]; bound && s.Task != "" {
		b.faultf("task %q already is the native service on line %d, and can have only one identity", s.Task, line)
	}
	in.native[s.Task] = b.line
}

// readPort takes a label or a number, and returns 0 if there is neither.
func (in *instance) readPort(b *block, name string) int {
	faults := len(b.faults)
	text := b.text(name)
	if port, labelled := in.at.Ports[text]; labelled || text == "" || len(b.faults) > faults {
		return port
	}
	port, err := strconv.Atoi(text)
	if err != nil || port < 1 || port > maxPort {
		labels := cmp.Or(strings.Join(slices.Sorted(maps.Keys(in.at.Ports)), ", "), "none")
		b.refusef(name, "%s %.40q is neither a port's number nor a label in the group's network block, which has %s", name, text, labels)
		return 0
	}
	return port
}

func (in *instance) readConnect(b *block, owner string) *model.ConnectDefinition {
	defer b.finish()
	mesh, sidecar := &model.ConnectDefinition{Native: b.flag("native")}, b.one("sidecar_service")
	switch {
	case sidecar == nil:
	case mesh.Native:
		sidecar.faultf("a native service has no sidecar_service: keep one of the two")
	case owner != "":
		sidecar.faultf("a service with a sidecar_service belongs in the group, not in a task")
	default:
		mesh.SidecarService = in.readSidecar(sidecar)
	}
	return mesh
}

func (in *instance) readSidecar(b *block) *model.ServiceDefinition {
	defer b.finish()
	sidecar := &model.ServiceDefinition{Port: in.readPort(b, "port"), Tags: b.list("tags"), Meta: b.pairs("meta"), Proxy: &model.Proxy{}}
	in.claimUnlabelled(b, "port", sidecar.Port)
	proxy := b.one("proxy")
	if proxy == nil {
		return sidecar
	}
	defer proxy.finish()
	sidecar.Proxy = &model.Proxy{
		LocalServiceAddress: proxy.text("local_service_address"), LocalServicePort: in.readPort(proxy, "local_service_port"), Config: readOpaque(proxy),
	}
	for _, inner := range proxy.all("upstreams") {
		inner.require("destination_name", "local_bind_port")
		upstream := model.Upstream{
			DestinationName: inner.text("destination_name"), Datacenter: inner.text("datacenter"), Config: readOpaque(inner),
			LocalBindAddress: inner.text("local_bind_address"), LocalBindPort: in.readPort(inner, "local_bind_port"),
		}
		if upstream.LocalBindAddress == "" {
			in.claimUnlabelled(inner, "local_bind_port", upstream.LocalBindPort)
		}
		inner.finish()
		sidecar.Proxy.Upstreams = append(sidecar.Proxy.Upstreams, upstream)
	}
	return sidecar
}

// claimUnlabelled claims a port that a sidecar listens on, unless the network block has.
func (in *instance) claimUnlabelled(b *block, name string, port int) {
	if !slices.Contains(slices.Collect(maps.Values(in.at.Ports)), port) {
		b.claim(b.lineOf(name), port, in.group.Count, name)
	}
}

// readOpaque reads a proxy's config block, whose settings only the proxy knows.
func readOpaque(b *block) map[string]any {
	if b = b.one("config"); b == nil {
		return nil
	}
	defer b.finish()
	settings := map[string]any{}
	for name, attribute := range b.body.Attributes {
		switch b.evaluate(attribute.Expr).Type() {
		case cty.Number:
			settings[name] = b.number(name, 0, 0, 1<<31-1)
		case cty.Bool:
			settings[name] = b.flag(name)
		default:
			settings[name] = b.text(name)
		}
	}
	return settings
}

func (in *instance) upstreamVariables() variables {
	v := variables{}
	for _, s := range in.Services {
		if !s.Definition.HasSidecar() {
			continue
		}
		for _, u := range s.Definition.Connect.SidecarService.Proxy.Upstreams {
			v.setAddress("NOMAD_UPSTREAM_", u.DestinationName, cmp.Or(u.LocalBindAddress, "127.0.0.1"), u.LocalBindPort)
		}
	}
	return v
}
