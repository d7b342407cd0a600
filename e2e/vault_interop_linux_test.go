//go:build interop

package e2e

import (
	"crypto/rand"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
)

const vaultFirstHost, vaultSecondHost = "127.0.0.10", "127.0.0.11"

// vaultKeys is what `vault operator init` hands out.
type vaultKeys struct {
	Keys      []string `json:"keys"`
	RootToken string   `json:"root_token"`
}

// A vaultServer is a running Vault. Its Site sends the root token.
type vaultServer struct {
	*harness.Process
	harness.Site
	host string
	keys vaultKeys
}

// startSealedVault starts a Vault that stores in Legate. Given no keys, it initializes the storage.
func startSealedVault(g *guide, host, token string, keys vaultKeys) *vaultServer {
	g.t.Helper()
	address := host + ":8200"
	process := harness.Start(g.t, harness.Command{
		Path: harness.Tool(g.t, "vault"),
		Args: []string{"server", "-config=" + g.save("vault.hcl", "TOKEN", token, vaultFirstHost, host)},
		Env:  []string{"HOME=" + g.dir},
	})
	process.WaitLog("Vault server started")
	if keys.RootToken == "" {
		keys = harness.Decode[vaultKeys](harness.NewSite(g.t, address).Put("/v1/sys/init", `{"secret_shares":1,"secret_threshold":1}`))
	}
	return &vaultServer{Process: process, Site: harness.NewSite(g.t, address, "X-Vault-Token: "+keys.RootToken), host: host, keys: keys}
}

// startVault starts the first Vault and waits until it is active. The guide's later commands go to it.
func startVault(g *guide, token string) *vaultServer {
	g.t.Helper()
	v := startSealedVault(g, vaultFirstHost, token, vaultKeys{})
	v.unseal()
	harness.Eventually(g.t, "Vault to be active", v.active)
	g.install("vault", harness.Tool(g.t, "vault"))
	g.env = append(g.env, "VAULT_ADDR=http://"+v.host+":8200", "VAULT_TOKEN="+v.keys.RootToken)
	return v
}

func (v *vaultServer) unseal() {
	v.Put("/v1/sys/unseal", `{"key":"`+v.keys.Keys[0]+`"}`).Want(http.StatusOK, `"sealed":false`)
}

func (v *vaultServer) active() error { return v.Get("/v1/sys/health").Is(http.StatusOK) }

// vaultListed checks that DNS has this one address for a tag of Vault's.
func vaultListed(agent *harness.Agent, tag string, v *vaultServer) func() error {
	return dnsGives(agent, tag+".vault.service.consul", v.host)
}

func TestInteropVaultStoresElectsAndRegisters(t *testing.T) {
	t.Parallel()
	harness.Isolated(t, func(t *testing.T) {
		g := newGuide(t)
		cluster, agent := g.startCluster(3, "")
		agent.CLI("acl", "set-agent-token", "dns", aclServiceToken(t, agent, "resolver", "").SecretID).OK()
		token := g.token("vault")
		first := startVault(g, token)

		second := startSealedVault(g, vaultSecondHost, token, first.keys)
		harness.Eventually(t, "the sealed Vault to be critical", func() error {
			return agent.Get("/v1/health/state/critical").Is(http.StatusOK, "vault:"+second.host+":8200:vault-sealed-check", "Vault Sealed")
		})
		second.unseal()
		harness.Eventually(t, "the active Vault in DNS", vaultListed(agent, "active", first))
		harness.Eventually(t, "the standby in DNS", vaultListed(agent, "standby", second))

		// Vault encrypts but does not compress. In base64 the large one is past 512 KiB.
		secrets := map[string]string{"small": rand.Text(), "a%20folder/with%20spaces": rand.Text(), "large": strings.Repeat("x", 500_000)}
		first.Put("/v1/sys/mounts/secret", `{"type":"kv"}`).Want(http.StatusNoContent)
		write := func(v *vaultServer, name string) {
			t.Helper()
			v.Put("/v1/secret/"+name, `{"value":"`+secrets[name]+`"}`).Want(http.StatusNoContent)
		}
		for name := range secrets {
			write(first, name)
		}
		first.Put("/v1/secret/gone", `{"value":"x"}`).Want(http.StatusNoContent)
		first.Do(http.MethodDelete, "/v1/secret/gone", "").Want(http.StatusNoContent)
		// A Vault that has just taken over has an empty cache, so this reads from Legate.
		hasTheSecrets := func(v *vaultServer) {
			t.Helper()
			for name, value := range secrets {
				v.Get("/v1/secret/"+name).Want(http.StatusOK, `"value":"`+value+`"`)
			}
			v.Get("/v1/secret/?list=true").Want(http.StatusOK, `"keys":["a folder/","large","small"]`)
		}

		first.Put("/v1/sys/step-down", "").Want(http.StatusNoContent)
		harness.Within(t, 10*time.Second, "a handover with no lock delay", second.active)
		hasTheSecrets(second)
		harness.Eventually(t, "the new active Vault in DNS", vaultListed(agent, "active", second))
		harness.Eventually(t, "the new standby in DNS", vaultListed(agent, "standby", first))
		guideWantNoErrors(t, cluster)

		lock := func() api.KVPair { return harness.Decode[[]api.KVPair](agent.Get("/v1/kv/vault/core/lock"))[0] }
		held := lock()
		cluster.Leader().Kill()
		harness.Throughout(t, 3*time.Second, "the active Vault's lead", second.active)
		if now := lock(); now.Session != held.Session || now.LockIndex != held.LockIndex {
			t.Fatalf("the lock went from %+v to %+v in Legate's election", held, now)
		}
		secrets["small"] = rand.Text()
		write(second, "small")

		second.Kill()
		killed := time.Now()
		harness.Within(t, time.Minute, "the standby to take over", first.active)
		// The session was renewed at most 7.5 s ago, and lives for 30 s. The lock delay is 15 s.
		if took := time.Since(killed); took < 30*time.Second {
			t.Errorf("the standby took over after only %v", took)
		}
		t.Logf("the standby took over %v after kill -9", time.Since(killed).Round(time.Second))
		hasTheSecrets(first)
		harness.Eventually(t, "the dead Vault to leave DNS", vaultListed(agent, "active", first))
	})
}

// A vaultLease is a token from the Consul secrets engine.
type vaultLease struct {
	ID   string `json:"lease_id"`
	Data struct{ Token, Accessor string }
}

func (l vaultLease) header() string { return "X-Consul-Token: " + l.Data.Token }

func (v *vaultServer) revoke(l vaultLease) {
	v.Put("/v1/sys/leases/revoke", `{"sync":true,"lease_id":"`+l.ID+`"}`).Want(http.StatusNoContent)
}

func TestInteropVaultMakesAndRevokesTokens(t *testing.T) {
	t.Parallel()
	harness.Isolated(t, func(t *testing.T) {
		g := newGuide(t)
		cluster, agent := g.startCluster(1, "")
		vault := startVault(g, g.token("vault"))
		g.run("Let Vault make tokens", g.aclWriter)

		agent.Put("/v1/acl/policy", aclJSON(t, api.ACLPolicy{Name: "app", Rules: `key_prefix "app/" { policy = "write" }`})).Want(http.StatusOK)
		agent.Put("/v1/acl/role", `{"Name":"apps","Policies":[{"Name":"app"}]}`).Want(http.StatusOK)
		for _, role := range []struct{ name, settings, method, path, body string }{
			{name: "uuid-api", method: http.MethodGet, path: "/v1/agent/connect/ca/leaf/uuid-api"},
			{"by-policy", `{"consul_policies":["app"]}`, http.MethodPut, "/v1/kv/app/k", "v"},
			{"by-role", `{"consul_roles":["apps"]}`, http.MethodPut, "/v1/kv/app/k", "v"},
			{"by-node", `{"node_identities":["db-1:dc1"]}`, http.MethodPut, "/v1/catalog/register", `{"Node":"db-1","Address":"127.0.0.20"}`},
		} {
			if role.settings != "" {
				vault.Put("/v1/consul/roles/"+role.name, role.settings).Want(http.StatusNoContent)
			}
			lease := harness.Decode[vaultLease](vault.Get("/v1/consul/creds/" + role.name))
			agent.Do(role.method, role.path, role.body, lease.header()).Want(http.StatusOK)
			agent.Put("/v1/kv/other", "v", lease.header()).Want(http.StatusForbidden, "Permission denied")
			vault.revoke(lease)
			harness.Eventually(t, role.name+"'s token to end", func() error {
				return agent.Do(role.method, role.path, role.body, lease.header()).Is(http.StatusForbidden, "ACL not found")
			})
		}

		// Vault must be able to drop the lease of a token that somebody else deleted.
		lease := harness.Decode[vaultLease](vault.Get("/v1/consul/creds/by-role"))
		agent.CLI("acl", "token", "delete", "-id", lease.Data.Accessor).OK()
		vault.revoke(lease)
		vault.Get("/v1/sys/leases/lookup/consul/creds/?list=true").Want(http.StatusNotFound)
		guideWantNoErrors(t, cluster)

		// Given no token, it bootstraps.
		fresh := harness.Server(t, harness.Config{HCL: aclDeny})
		vault.Put("/v1/sys/mounts/fresh", `{"type":"consul"}`).Want(http.StatusNoContent)
		vault.Put("/v1/fresh/config/access", `{"address":"`+fresh.HTTPAddr()+`"}`).Want(http.StatusNoContent)
		fresh.Put("/v1/acl/bootstrap", "").Want(http.StatusForbidden, "no longer allowed")
		vault.Put("/v1/fresh/roles/admin", `{"consul_policies":["global-management"]}`).Want(http.StatusNoContent)
		fresh.Get("/v1/acl/tokens", harness.Decode[vaultLease](vault.Get("/v1/fresh/creds/admin")).header()).Want(http.StatusOK)
	})
}
