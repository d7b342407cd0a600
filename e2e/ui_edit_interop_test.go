//go:build interop

package e2e

import (
	"context"
	"math"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
)

func uiIntentions(t *testing.T, browser context.Context) {
	const exact = "/v1/connect/intentions/exact?source=web&destination=db"
	a := harness.Dev(t, harness.Config{})
	p := openTab(t, browser, uiURL(a, "intentions"))
	create := func() {
		p.click("New intention")
		p.fill("source", "web")
		p.fill("destination", "db")
		p.fill("description", "for orders")
	}
	create()
	p.click("deny")
	p.submit("Save")
	p.see("tbody", "Denied", "for orders")
	a.Get(exact).Want(200, `"Action":"deny"`)

	create()
	p.click("Save")
	p.see("dialog", "already have an intention")
	p.click("Cancel")

	a.Put(exact, `{"Action":"allow","Meta":{"owner":"ops"}}`).Want(200)
	p.see("tbody", "Allowed")
	p.click("Edit the intention from web to db")
	p.click("http")
	p.click("Save")
	p.see("dialog .notice", "protocol")
	p.screenshot("intention")
	a.Put("/v1/config", `{"Kind":"service-defaults","Name":"db","Protocol":"http"}`).Want(200)
	p.submit("Save")
	p.see("tbody", "Per request")
	p.screenshot("intentions")
	a.Get(exact).Want(200, `"PathPrefix":"/"`, `"owner":"ops"`)

	p.click("Delete the intention from web to db")
	p.submit("Delete")
	p.see("main", "No intentions")
	a.Get(exact).Want(404)
}

func uiKeys(t *testing.T, browser context.Context) {
	a := harness.Dev(t, harness.Config{})
	stored := func(key, want string) *api.KVPair {
		t.Helper()
		harness.Eventually(t, "the value of "+key, func() error { return a.Get("/v1/kv/"+key).Is(200, aclJSON(t, []byte(want))) })
		return harness.Decode[api.KVPairs](a.Get("/v1/kv/" + key))[0]
	}
	p := openTab(t, browser, uiURL(a, "kv"))
	p.click("New key")
	p.fill("key", "app/motd")
	p.fill("value", "<b>héllo</b> 🌍")
	p.submit("Save")
	stored("app/motd", "<b>héllo</b> 🌍")
	p.see("tbody", "motd")
	p.click("New key")
	p.fill("key", "app/motd")
	p.click("Save")
	p.see("dialog", "That key exists")
	p.click("Cancel")

	// An open key follows the store, until there is a draft to lose.
	p.click("motd")
	p.see("textarea", "<b>héllo</b> 🌍")
	a.Put("/v1/kv/app/motd", "second").Want(200)
	p.see("textarea", "second")
	p.fill("value", "mine")
	a.Put("/v1/kv/app/motd", "theirs").Want(200)
	p.see("main", "Someone else changed this key")
	p.click("app")
	p.click("motd")
	p.see("textarea", "mine")
	p.screenshot("key")
	p.click("Overwrite")
	stored("app/motd", "mine")
	p.miss("main", "Someone else")

	// An edit keeps what it does not show: flags, the TTL, a byte order mark and line ends.
	a.Put("/v1/kv/app/win.ini?flags=18446744073709551615&ttl=1h", "\ufeffa=1\r\n").Want(200)
	p.visit("key/app/win.ini")
	p.click("value")
	p.press("b=2\r")
	p.click("Save")
	if flags := stored("app/win.ini", "\ufeffa=1\r\nb=2\r\n").Flags; flags != math.MaxUint64 {
		t.Errorf("the flags became %d", flags)
	}
	a.Get("/v1/kv/app/win.ini").Want(200, "ExpiresAt")

	a.Put("/v1/kv/app/blob", "\xff\x00").Want(200)
	p.visit("key/app/blob")
	p.see("textarea", "/wA=")
	p.fill("value", "/wAB")
	p.click("Save")
	stored("app/blob", "\xff\x00\x01")
	p.click("Delete the key app/blob")
	p.submit("Delete")
	p.see("tbody", "motd", "win.ini")
	a.Get("/v1/kv/app/blob").Want(404)

	// A browser would read this folder's path as its parent's.
	a.Put("/v1/kv/app/../a", "x").Want(200)
	a.Put("/v1/kv/app/../c%23d", "odd").Want(200)
	p.see("tbody", "../")
	p.screenshot("keys")
	p.click("../")
	p.click("c#d")
	p.see("textarea", "odd")
	p.click("app")
	p.click("Delete the folder app/../")
	p.submit("Delete")
	if keys := a.Get("/v1/kv/?keys").Body; keys != `["app/motd","app/win.ini"]` {
		t.Errorf("the keys are %s", keys)
	}
}

func uiAccess(t *testing.T, browser context.Context) {
	a := harness.Dev(t, aclConfig(""))
	a.Put("/v1/kv/open", "").Want(200)
	a.Put("/v1/kv/closed", "").Want(200)
	p := openTab(t, browser, uiURL(a, "policies"))
	logIn := func(secret string) {
		p.click("Log in")
		p.fill("secret", secret)
		p.submit("Log in")
	}
	p.see("main", "Log in to see this")
	p.screenshot("logged-out")
	p.click("Log in")
	p.fill("secret", "wrong")
	p.click("Log in")
	p.see("dialog", "No token has that secret")
	p.click("Cancel")
	logIn(" " + aclRoot + " ")
	p.do(chromedp.Reload())

	p.click("New policy")
	p.fill("name", "reader")
	p.fill("rules", `key "open" { polic = "read" }`)
	p.click("Save")
	p.see("dialog .notice", "polic")
	p.screenshot("policy")
	p.fill("rules", `key "other" { policy = "read" }`)
	p.submit("Save")
	p.click("Edit the policy reader")
	p.see("textarea", `key "other"`)
	p.fill("rules", `key "open" { policy = "read" }`)
	p.submit("Save")
	p.screenshot("policies")

	p.click("Roles")
	p.click("New role")
	p.fill("name", "team")
	p.fill("services", "web, api")
	p.submit("Save")
	p.click("Edit the role team")
	p.click("reader")
	p.submit("Save")
	p.see("tbody", "reader", "service: web", "service: api")
	p.screenshot("roles")

	p.click("Tokens")
	p.click("New token")
	p.fill("description", "guest")
	p.fill("ttl", "1h")
	p.click("Save")
	p.see("dialog", "Secret of guest")
	secret := pageScript[string](p, `() => document.querySelector('dialog .copyable code').textContent`)
	p.click("Close")
	a.Get("/v1/kv/open", "X-Consul-Token: "+secret).Want(403, "lacks permission")
	p.click("Edit the token guest")
	p.click("team")
	p.fill("nodes", "app-1")
	p.screenshot("token")
	p.submit("Save")
	p.see("tbody", "role: team", "node: app-1")
	p.screenshot("tokens")
	a.Get("/v1/acl/token/self", "X-Consul-Token: "+secret).Want(200, "ExpirationTime")

	p.click("Log out")
	p.see("main", "Log in to see this")
	logIn(secret)
	p.see("main", "Your token may not see this", "acl:read")
	p.click("Key/Value")
	p.see("main", "open", "Your token hides some of this")
	p.miss("main", "closed")
	p.click("Delete the key open")
	p.click("Delete")
	p.see("dialog", "Permission denied")
	p.click("Cancel")
	p.click("Log out")
	if kept := pageScript[string](p, `() => JSON.stringify([localStorage, sessionStorage, location.href])`); strings.Contains(kept, secret) || strings.Contains(kept, aclRoot) {
		t.Error("a secret stays in the browser after logging out")
	}

	logIn(aclRoot)
	for _, gone := range [][3]string{{"Tokens", "token", "guest"}, {"Roles", "role", "team"}, {"Policies", "policy", "reader"}} {
		p.click(gone[0])
		p.click("Delete the " + gone[1] + " " + gone[2])
		p.submit("Delete")
		p.miss("tbody", gone[2])
		if list := a.Get("/v1/acl/" + strings.ToLower(gone[0])).Want(200).Body; strings.Contains(list, gone[2]) {
			t.Errorf("the %s is still there: %s", gone[1], list)
		}
	}

	// A page does not go on showing what a deleted token read.
	brief := aclToken(t, a, "brief", `key "open" { policy = "read" }`)
	p.click("Log out")
	logIn(brief.SecretID)
	p.click("Key/Value")
	p.see("tbody", "open")
	a.Do("DELETE", "/v1/acl/token/"+brief.AccessorID, "").Want(200)
	p.see("main", "Your token was deleted")
}

// uiAddANode starts a real agent with the command that the page gives.
func uiAddANode(t *testing.T, browser context.Context) {
	server := harness.Server(t, harness.Config{Args: []string{"-ui"}})
	p := openTab(t, browser, uiURL(server, "nodes"))
	p.click("Add a node")
	p.fill("TTL", "soon")
	p.click("Make the join command")
	p.see("form .notice", "soon")
	p.fill("TTL", "1h")
	p.fill("Node", "edge-1")
	p.fill("Uses", "2")
	p.click("Make the join command")
	const start = "legate agent -node edge-1 -data-dir /var/lib/legate -join-token "
	p.see(".copyable", start)
	p.screenshot("join")
	token := strings.TrimPrefix(pageScript[string](p, `() => document.querySelector('.copyable code').textContent`), start)

	client := harness.New(t, harness.Config{Name: "edge-1", Args: []string{"-ui", "-join-token", token}}).Start()
	p.see("main", "1 node has joined", "1 of 2")
	p.click("Revoke")
	p.submit("Revoke")
	p.see("main", "There are none")

	p.do(chromedp.Navigate(uiURL(client, "nodes/edge-1")))
	p.see(".facts", "linked", "client", "a join token")
	p.do(chromedp.Navigate(uiURL(server, "nodes")))
	p.see("main", "2 nodes, 2 linked")
	client.Kill()
	p.see("main", "2 nodes, 1 linked", "lost")
}
