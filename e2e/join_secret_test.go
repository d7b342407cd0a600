package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
)

// joinWith starts an agent that has hcl, and server in its retry_join.
func joinWith(t *testing.T, server *harness.Agent, hcl string) *harness.Agent {
	t.Helper()
	a := harness.New(t, harness.Config{HCL: hcl})
	a.Join = []string{server.JoinAddr()}
	return a.Start()
}

func TestWithACLsOnlyServersThatShareTheManagementTokenJoinUnproved(t *testing.T) {
	t.Parallel()
	server := joinServer(t, "")
	client := joinWith(t, server, "")
	impostor := joinWith(t, server, "server = true\n"+strings.Replace(memberACLs, memberRoot, "guess", 1))
	peer := joinWith(t, server, "server = true\n"+memberACLs)
	client.WaitLog("legate join-token create; the same encrypt key")
	impostor.WaitLog("initial_management")
	membersWaitReady(t, peer)
	membersBecome(t, server, membersAlive(server, peer))
}

func TestAnEncryptKeyMustMatchAndLetsAClientFollowARebuiltCluster(t *testing.T) {
	t.Parallel()
	server := harness.Server(t, harness.Config{HCL: memberEncrypt})
	client := joinWith(t, server, memberEncrypt)
	byToken := joinNode(t, "by-token", joinToken(server)).Start()
	for words, hcl := range map[string]string{
		"do not have the same encrypt key": `encrypt = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="`,
		"the same encrypt key":             "",
		"is in datacenter":                 memberEncrypt + `datacenter = "other"`,
	} {
		joinWith(t, server, hcl).WaitLog(words)
	}
	other := harness.Server(t, harness.Config{HCL: memberEncrypt})
	other.CLI("join", server.JoinAddr()).Fails(1, "different clusters")
	membersBecome(t, server, membersAlive(server, client, byToken))

	server.Kill()
	server.DataDir = t.TempDir()
	server.Start()
	byToken.WaitLog("is for another cluster")
	membersBecome(t, server, membersAlive(server, client))
}

func TestOperatorCertificatesAndAutoEncryptAdmitNodes(t *testing.T) {
	t.Parallel()
	ours, theirs := t.TempDir(), t.TempDir()
	for _, dir := range []string{ours, theirs} {
		for _, args := range []string{"ca create", "cert create -server", "cert create -client"} {
			harness.Run(t, harness.Command{Dir: dir, Args: strings.Fields("tls " + args)}).OK()
		}
	}
	trusting := fmt.Sprintf(`ca_file = "%s/consul-agent-ca.pem", verify_outgoing = true, verify_server_hostname = true`+"\n", ours)
	showing := func(dir, role string) string {
		return trusting + fmt.Sprintf(`cert_file = "%s/dc1-%s-consul-0.pem", key_file = "%[1]s/dc1-%[2]s-consul-0-key.pem", verify_incoming = true`+"\n", dir, role)
	}
	server := joinServer(t, showing(ours, "server")+`auto_encrypt { allow_tls = true }`)
	token, _, err := server.API().ACL().TokenCreate(&api.ACLToken{NodeIdentities: []*api.ACLNodeIdentity{{NodeName: "auto", Datacenter: "dc1"}}}, nil)
	harness.Check(t, err)
	automatic := func(name string) *harness.Agent {
		hcl := trusting + fmt.Sprintf(`auto_encrypt { tls = true }, acl { enabled = true, tokens { agent = %q } }`, token.SecretID)
		a := harness.New(t, harness.Config{Name: name, HCL: hcl})
		a.Join = []string{server.JoinAddr()}
		return a.Start()
	}

	client, auto := joinWith(t, server, showing(ours, "client")), automatic("auto")
	automatic("not-auto").WaitLog("auto_encrypt needs an agent token")
	joinWith(t, server, trusting).WaitLog("none was shown")
	joinWith(t, server, showing(theirs, "client")).WaitLog("unknown authority")
	joinWith(t, server, "server = true\n"+showing(ours, "client")).WaitLog("must name server.dc1.consul")
	membersBecome(t, server, membersAlive(server, client, auto))
	membersWaitReady(t, client, auto)
	auto.Put("/v1/kv/k", "v", "X-Consul-Token: "+memberRoot).Want(http.StatusOK)
}

func TestAJoinIsTriedUntilRetryMax(t *testing.T) {
	t.Parallel()
	nowhere := harness.Loopback(harness.Port(t))
	joinRefused(t, harness.New(t, harness.Config{Args: []string{"-join=" + nowhere, "-retry-max=2", "-retry-interval=100ms"}}), "max join retry exhausted")
	joinRefused(t, harness.New(t, harness.Config{Args: []string{"-retry-join=" + nowhere, "-retry-max=2", "-retry-interval=100ms"}}), "max join retry exhausted")

	server := harness.Server(t, harness.Config{})
	membersWaitReady(t, harness.New(t, harness.Config{Args: []string{"-join=" + nowhere, "-join=" + server.JoinAddr()}}).Start())
}

func TestAnEncryptKeyIsNeededOnlyAtTheFirstStart(t *testing.T) {
	t.Parallel()
	server := harness.Server(t, harness.Config{HCL: memberEncrypt})
	server.WriteHCL("")
	server.Restart().WaitLeader()
	joinWith(t, server, "").WaitLog("the same encrypt key")
	membersBecome(t, server, membersAlive(server, joinWith(t, server, memberEncrypt)))

	server.WriteHCL("disable_keyring_file = true")
	server.Restart().WaitLog("admits anyone")
}

func TestAClientIsNeverMoreOpenThanItsServers(t *testing.T) {
	t.Parallel()
	server := joinServer(t, memberEncrypt)
	root := "X-Consul-Token: " + memberRoot
	for name, settings := range map[string]string{"no default policy": "enabled = true,", "ACLs off": ""} {
		t.Run(name, func(t *testing.T) {
			client := harness.New(t, harness.Config{HCL: memberEncrypt + fmt.Sprintf(`acl { %s tokens { agent = %q } }`, settings, memberRoot)})
			client.Join = []string{server.JoinAddr()}
			client.Launch()
			client.WaitLog("stricter than this agent's")
			membersWaitReady(t, client)
			client.Get("/v1/agent/connect/ca/leaf/web", root).Want(http.StatusOK, "PRIVATE KEY")
			client.Get("/v1/agent/connect/ca/leaf/web").Want(http.StatusForbidden, "service:write")
			client.Get("/v1/health/service/consul?stale", root).Want(http.StatusOK, "serfHealth")
			if seen := harness.Decode[[]api.ServiceEntry](client.Get("/v1/health/service/consul?stale")); len(seen) != 0 {
				t.Errorf("the anonymous token sees %d instances", len(seen))
			}
			membersWaitReady(t, client.Restart())
			if restarts := strings.Count(client.Log(), "starting again"); restarts > 1 {
				t.Errorf("the agent started itself again %d times", restarts)
			}
		})
	}
}
