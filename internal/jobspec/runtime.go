package jobspec

import (
	"fmt"
	"maps"
	"net"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
)

var (
	reference = regexp.MustCompile(`\$\{[A-Za-z0-9_.-]+\}`)
	// portVariable matches the variables that stand for a port's label.
	portVariable = regexp.MustCompile(`^NOMAD_(HOST_|ALLOC_)?(PORT|IP|ADDR)_`)
	notInAName   = regexp.MustCompile(`[^A-Za-z0-9_.]`)
)

// variables are what Nomad fills in once it has placed a group.
type variables map[string]string

// Expand puts the values of env in place of each ${name} that it has. The rest
// stay as they are, for a shell to read.
func Expand(text string, env map[string]string) string {
	text, _ = variables(env).expand(text)
	return text
}

// expand also returns the name of a port's variable that v lacks, which can only be a slip.
func (v variables) expand(text string) (expanded, missing string) {
	expanded = reference.ReplaceAllStringFunc(text, func(whole string) string {
		name := whole[len("${") : len(whole)-len("}")]
		for _, spelling := range []string{name, envName(name)} {
			if value, ok := v[spelling]; ok {
				return value
			}
		}
		if v != nil && portVariable.MatchString(name) {
			missing = name
		}
		return whole
	})
	return expanded, missing
}

// envName spells a name as Nomad does in an environment.
func envName(name string) string { return notInAName.ReplaceAllString(name, "_") }

func (v variables) with(more map[string]string) variables {
	joined := variables{}
	maps.Copy(joined, v)
	maps.Copy(joined, more)
	return joined
}

// environment leaves out the facts about the node, which are only for the file.
func (v variables) environment() map[string]string {
	env := maps.Clone(v)
	maps.DeleteFunc(env, func(name, _ string) bool { return !strings.HasPrefix(name, "NOMAD_") })
	return env
}

func (v variables) setAddress(prefix, label, ip string, port int) {
	v[envName(prefix+"IP_"+label)] = ip
	v[envName(prefix+"PORT_"+label)] = strconv.Itoa(port)
	v[envName(prefix+"ADDR_"+label)] = net.JoinHostPort(ip, strconv.Itoa(port))
}

func (v variables) setMeta(meta map[string]string) {
	for key, value := range meta {
		value = Expand(value, v)
		v[envName("NOMAD_META_"+key)], v[envName("NOMAD_META_"+strings.ToUpper(key))] = value, value
	}
}

func (g *Group) variables(at Placement) variables {
	v := variables{
		"NOMAD_JOB_NAME": g.job, "NOMAD_JOB_ID": g.job, "NOMAD_GROUP_NAME": g.Name,
		"NOMAD_ALLOC_ID": at.ID, "NOMAD_SHORT_ALLOC_ID": fmt.Sprintf("%.8s", at.ID), "NOMAD_ALLOC_INDEX": strconv.Itoa(at.Index),
		"NOMAD_ALLOC_NAME": fmt.Sprintf("%s.%s[%d]", g.job, g.Name, at.Index), "NOMAD_ALLOC_DIR": filepath.Join(at.Dir, SharedDir),
		"NOMAD_DC": at.Node.Datacenter, "NOMAD_NAMESPACE": "default", "NOMAD_REGION": "global",

		"node.unique.id": at.Node.ID, "node.unique.name": at.Node.Node, "node.datacenter": at.Node.Datacenter,
		"attr.unique.hostname": at.Node.Node, "attr.unique.network.ip-address": at.IP,
		"attr.kernel.name": runtime.GOOS, "attr.cpu.arch": runtime.GOARCH,
	}
	for label, port := range at.Ports {
		v.setAddress("NOMAD_", label, at.IP, port)
		v.setAddress("NOMAD_HOST_", label, at.IP, port)
		v[envName("NOMAD_ALLOC_PORT_"+label)] = strconv.Itoa(port)
	}
	v.setMeta(g.meta)
	return v
}
