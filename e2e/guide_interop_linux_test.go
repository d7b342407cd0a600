//go:build interop

package e2e

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/legate-mesh/legate/e2e/harness"
)

// guideHTTPPort stands for 8500. Nothing listens there, so a program that fell back on its default would fail.
const guideHTTPPort = 8555

// A guide follows docs/integrations.md, so that what the page says is what is
// tested. The first line of each code block is a comment that names it.
type guide struct {
	t    *testing.T
	page string
	dir  string   // where files are saved and commands run; it stands for /etc/legate
	env  []string // of every command

	aclWriter string // the variable that gives a command acl:write and nothing else
}

func newGuide(t *testing.T) *guide {
	t.Helper()
	root := harness.Root(t)
	page, err := os.ReadFile(filepath.Join(root, "docs", "integrations.md"))
	harness.Check(t, err)
	g := &guide{t: t, page: string(page), dir: t.TempDir()}
	harness.Check(t, os.Symlink(filepath.Join(root, "examples"), filepath.Join(g.dir, "examples")))
	g.env = []string{"HOME=" + g.dir, "PATH=" + g.dir + ":" + os.Getenv("PATH")}
	g.install("legate", harness.Binary(t))
	return g
}

// install puts a program on the PATH of the guide's commands.
func (g *guide) install(name, path string) {
	g.t.Helper()
	harness.Check(g.t, os.Symlink(path, filepath.Join(g.dir, name)))
}

// block returns the code block whose name starts with name. replacements are old and new texts, in pairs.
func (g *guide) block(name string, replacements ...string) string {
	g.t.Helper()
	match := regexp.MustCompile("(?s)```\\w+\n(# " + regexp.QuoteMeta(name) + ".*?)```").FindStringSubmatch(g.page)
	if match == nil {
		g.t.Fatalf("docs/integrations.md has no code block that starts with %q", "# "+name)
	}
	return strings.NewReplacer(append(replacements, "/etc/legate", g.dir, "127.0.0.1:8500", harness.Loopback(guideHTTPPort))...).Replace(match[1])
}

// save writes a block to a file of that name, and returns its path.
func (g *guide) save(name string, replacements ...string) string {
	g.t.Helper()
	return harness.WriteFile(g.t, name, g.block(name, replacements...))
}

func (g *guide) command(script string, env ...string) harness.Command {
	return harness.Command{Path: "/bin/sh", Args: []string{"-ec", script}, Dir: g.dir, Env: slices.Concat(g.env, env)}
}

// run runs a block of commands, which must succeed, and returns what they print.
func (g *guide) run(name string, env ...string) string {
	g.t.Helper()
	shell := harness.Start(g.t, g.command(g.block(name), env...))
	// A block starts up to four large programs, one after another.
	harness.Within(g.t, 4*harness.Patience, name, func() error {
		if !shell.Exited() {
			return errors.New("the commands still run")
		}
		return nil
	})
	if status := shell.Wait(); status != 0 {
		g.t.Fatalf("%s: status %d:\n%s", name, status, shell.Log())
	}
	return shell.Stdout()
}

// startCluster starts servers under default deny, and the client agent that the
// page expects on 127.0.0.1. That has no token of its own. Later commands go to it, as its operator.
func (g *guide) startCluster(servers int, clientHCL string) (cluster *harness.Cluster, client *harness.Agent) {
	g.t.Helper()
	cluster = harness.StartCluster(g.t, servers, 0, aclConfig(""))
	client = cluster.NewClient()
	client.Host, client.HTTP = "127.0.0.1", guideHTTPPort
	client.Join, client.Args, client.HCL = nil, []string{"-join-token", joinToken(cluster.Leader())}, clientHCL
	cluster.Start()
	membersWaitReady(g.t, client)
	g.env = append(g.env, client.Command().Env...)
	g.aclWriter = "CONSUL_HTTP_TOKEN=" + aclToken(g.t, client, "acl-writer", `acl = "write"`).SecretID
	return cluster, client
}

// token makes a program's token from its policy on the page, and returns the secret.
func (g *guide) token(program string) string {
	g.t.Helper()
	policy := program + "-policy.hcl"
	harness.Check(g.t, os.WriteFile(filepath.Join(g.dir, policy), []byte(g.block(policy)), 0o600))
	return aclField(g.t, g.run("Make the token", "NAME="+program), "SecretID")
}

// guideWebServer serves text over HTTP/1.1 until the test ends, and returns its port.
func guideWebServer(t *testing.T, text string) int {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) }))
	t.Cleanup(server.Close)
	return server.Listener.Addr().(*net.TCPAddr).Port
}

// guideWantNoLines fails the test for each line of a log that matches pattern.
func guideWantNoLines(t *testing.T, who, log, pattern string) {
	t.Helper()
	if lines := regexp.MustCompile(`(?m)^.*(`+pattern+`).*$`).FindAllString(log, 20); len(lines) > 0 {
		t.Errorf("%s logged:\n%s", who, strings.Join(lines, "\n"))
	}
}

// guideWantNoErrors requires that no agent has logged an error or met a dead token.
func guideWantNoErrors(t *testing.T, cluster *harness.Cluster) {
	t.Helper()
	for _, agent := range cluster.Agents() {
		guideWantNoLines(t, agent.Name, agent.WholeLog(), `\[ERROR\]|ACL not found|Permission denied`)
	}
}
