package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
	"github.com/legate-mesh/legate/internal/model"
)

const (
	memberEncrypt = `encrypt = "pUqJrVyVRj5jsiYEkM/tFQYfWyJIv4s3XkvDwy7Cu5s="` + "\n"
	memberRoot    = "root-secret"
	memberACLs    = `acl { enabled = true, default_policy = "deny", tokens { initial_management = "` + memberRoot + `" } }` + "\n"
	memberFailed  = "a node has failed" // what a leader logs
)

// memberStatuses maps node names to statuses.
type memberStatuses map[string]model.MemberStatus

func membersAlive(agents ...*harness.Agent) memberStatuses {
	statuses := memberStatuses{}
	for _, a := range agents {
		statuses[a.Name] = model.MemberAlive
	}
	return statuses
}

func (s memberStatuses) with(a *harness.Agent, status model.MemberStatus) memberStatuses {
	s[a.Name] = status
	return s
}

// membersAre checks the whole list of members that an agent shows.
func membersAre(at *harness.Agent, want memberStatuses) error {
	members, err := at.API().Agent().Members(false)
	if err != nil {
		return err
	}
	got := memberStatuses{}
	for _, m := range members {
		got[m.Name] = model.MemberStatus(m.Status)
	}
	if len(members) != len(want) || !maps.Equal(got, want) {
		return fmt.Errorf("%s lists %d members %v, want %v", at.Name, len(members), got, want)
	}
	return nil
}

func membersBecome(t *testing.T, at *harness.Agent, want memberStatuses) {
	t.Helper()
	harness.Eventually(t, "the list of members", func() error { return membersAre(at, want) })
}

func membersWaitReady(t *testing.T, agents ...*harness.Agent) {
	t.Helper()
	for _, a := range agents {
		harness.Eventually(t, a.Name+" to be ready", func() error {
			response, err := a.Try(t.Context(), http.MethodGet, "/v1/agent/ready", "")
			if err != nil {
				return err
			}
			return response.Is(http.StatusOK)
		})
	}
}

// membersPassing checks how many instances of a service are healthy.
func membersPassing(at *harness.Agent, service string, want int) error {
	entries, _, err := at.API().Health().Service(service, "", true, nil)
	if err == nil && len(entries) != want {
		err = fmt.Errorf("%s has %d passing instances, want %d", service, len(entries), want)
	}
	return err
}

// membersVotersBecome waits until Raft's configuration is just these voters, at their present addresses.
func membersVotersBecome(t *testing.T, at *harness.Agent, servers ...*harness.Agent) {
	t.Helper()
	want := map[string]bool{}
	for _, s := range servers {
		want[s.Name+" "+s.RaftAddr()] = true
	}
	harness.Eventually(t, "the voters", func() error {
		configuration, err := at.API().Operator().RaftGetConfiguration(&api.QueryOptions{})
		if err != nil {
			return err
		}
		got := map[string]bool{}
		for _, s := range configuration.Servers {
			got[s.Node+" "+s.Address] = s.Voter
		}
		if len(configuration.Servers) != len(want) || !maps.Equal(got, want) {
			return fmt.Errorf("the configuration is %v, want %v", got, want)
		}
		return nil
	})
}

func membersNeverFailed(t *testing.T, servers []*harness.Agent, nodes ...*harness.Agent) {
	t.Helper()
	for _, server := range servers {
		for line := range strings.Lines(server.WholeLog()) {
			for _, node := range nodes {
				if strings.Contains(line, memberFailed) && strings.Contains(line, "node="+node.Name) {
					t.Errorf("%s logged: %s", server.Name, line)
				}
			}
		}
	}
}

func joinToken(at *harness.Agent, flags ...string) string {
	return at.CLI(append([]string{"join-token", "create"}, flags...)...).OK()
}

// joinNode returns an agent, not yet started, that has nothing but a token.
func joinNode(t testing.TB, name, token string, flags ...string) *harness.Agent {
	t.Helper()
	return harness.New(t, harness.Config{Name: name, Args: append([]string{"-join-token", token}, flags...), Token: memberRoot})
}

// joinRefused requires that the agent gives up, in these words.
func joinRefused(t *testing.T, a *harness.Agent, words string) {
	t.Helper()
	if status := a.Launch().Wait(); status == 0 || !strings.Contains(a.Log(), words) {
		t.Errorf("the agent ended with status %d, want a failure that says %q:\n%s", status, words, a.Log())
	}
}
