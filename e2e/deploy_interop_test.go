//go:build interop

package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/legate-mesh/legate/e2e/harness"
)

// manifest is the part of a Kubernetes object that the test looks at.
type manifest struct {
	Kind string
	Spec struct {
		Template struct {
			Spec struct {
				Containers []struct {
					Args []string
					Env  []struct{ Name, Value string }
				}
			}
		}
	}
}

func TestInteropTheHelmChartRendersServersThatFormACluster(t *testing.T) {
	t.Parallel()
	deploy := filepath.Join(harness.Root(t), "deploy")
	helm := func(verb string, flags ...string) harness.Result {
		return harness.Run(t, harness.Command{
			Path: harness.Tool(t, "helm"), Args: append([]string{verb, deploy + "/helm/legate"}, flags...), Env: []string{"KUBECONFIG=" + os.DevNull},
		})
	}
	exposed := "--set=ingress.enabled=true,ingress.host=legate.example.com"
	helm("lint", "--strict").OK()
	helm("lint", "--strict", exposed).OK()
	helm("template", exposed, "--set=acl.enabled=false").Fails(1, "needs acl.enabled")

	var kinds []string
	var servers manifest
	for document := range strings.SplitSeq(helm("template", exposed, `--set=config=node_meta { from = "chart" }`).OK(), "\n---") {
		var m manifest
		harness.Check(t, yaml.Unmarshal([]byte(document), &m))
		if kinds = append(kinds, m.Kind); m.Kind == "StatefulSet" {
			servers = m
		}
	}
	if slices.Sort(kinds); strings.Join(kinds, " ") != "Ingress PodDisruptionBudget Secret Service Service StatefulSet" {
		t.Fatalf("the chart renders %v", kinds)
	}

	// Each pod's arguments and variables go through the image's entry point. Only
	// the addresses and directories are the test's.
	container := servers.Spec.Template.Spec.Containers[0]
	args := slices.DeleteFunc(container.Args[1:], func(arg string) bool {
		flag, _, _ := strings.Cut(arg, "=")
		return slices.Contains([]string{"-client", "-retry-join", "-data-dir"}, flag)
	})
	bin := t.TempDir()
	harness.Check(t, os.Symlink(harness.Binary(t), bin+"/legate"))
	cluster := harness.NewCluster(t, 3, 0, harness.Config{Binary: deploy + "/docker-entrypoint.sh", Token: memberRoot})
	for _, pod := range cluster.Servers {
		expand := strings.NewReplacer("$(POD_IP)", pod.Host, "$(MANAGEMENT_TOKEN)", memberRoot).Replace
		pod.Args, pod.Env = nil, []string{"PATH=" + bin, "LEGATE_DATA_DIR=" + pod.DataDir, "LEGATE_CONFIG_DIR=" + t.TempDir()}
		for _, arg := range args {
			pod.Args = append(pod.Args, expand(arg))
		}
		for _, variable := range container.Env {
			pod.Env = append(pod.Env, variable.Name+"="+expand(variable.Value))
		}
	}
	first := cluster.Start().Servers[0]
	membersWaitReady(t, cluster.Servers...)
	membersVotersBecome(t, first, cluster.Servers...)
	first.Get("/v1/catalog/node/"+first.Name).Want(http.StatusOK, `"from":"chart"`)
	first.Put("/v1/kv/k", "v", "X-Consul-Token: ").Want(http.StatusForbidden)
}
