//go:build interop

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
)

// TestInteropUI runs its parts in turn, in one browser, which costs less than one for each.
func TestInteropUI(t *testing.T) {
	t.Parallel()
	browser := startChromium(t)
	for _, part := range []struct {
		name string
		run  func(*testing.T, context.Context)
	}{
		{"Pages", uiPages}, {"Explain", uiExplain}, {"Keyboard", uiKeyboard}, {"HostileNames", uiHostileNames},
		{"Prefix", uiPrefix}, {"Outage", uiOutage}, {"ManyServices", uiManyServices},
		{"Intentions", uiIntentions}, {"Keys", uiKeys}, {"Access", uiAccess}, {"AddANode", uiAddANode},
	} {
		t.Run(part.name, func(t *testing.T) { part.run(t, browser) })
	}
}

func uiURL(a *harness.Agent, page string) string { return "http://" + a.HTTPAddr() + "/ui/#/" + page }

// uiRegister puts an instance with one check and a sidecar in the catalog.
func uiRegister(t *testing.T, a *harness.Agent, node, name, status string, upstreams ...string) {
	t.Helper()
	proxy := &api.AgentServiceConnectProxyConfig{DestinationServiceName: name, DestinationServiceID: name}
	for i, upstream := range upstreams {
		proxy.Upstreams = append(proxy.Upstreams, api.Upstream{DestinationName: upstream, LocalBindPort: 9100 + i})
	}
	for _, r := range []api.CatalogRegistration{
		{
			Service: &api.AgentService{ID: name, Service: name, Port: 8080, Tags: []string{"v2", name}},
			Check:   &api.AgentCheck{CheckID: name, Name: "HTTP /health", ServiceID: name, Status: status, Output: name + " answered: " + status},
		},
		{Service: &api.AgentService{Kind: api.ServiceKindConnectProxy, Service: name + "-sidecar-proxy", Port: harness.Port(t), Proxy: proxy}},
	} {
		r.Node, r.Address = node, "127.0.0.1"
		_, err := a.API().Catalog().Register(&r, nil)
		harness.Check(t, err)
	}
}

func uiShop(t *testing.T) *harness.Agent {
	a := harness.Dev(t, harness.Config{Name: "server-1"})
	for _, node := range []string{"app-1", "app-2"} {
		uiRegister(t, a, node, "web", "passing", "api", "search")
		uiRegister(t, a, node, "api", "passing", "orders", "payments", "cache")
		uiRegister(t, a, node, "payments", "passing")
		uiRegister(t, a, node, "orders", "passing", "postgres")
	}
	uiRegister(t, a, "app-1", "admin", "passing", "api", "orders")
	uiRegister(t, a, "app-1", "search", "passing", "cache")
	uiRegister(t, a, "app-2", "search", "warning", "cache")
	uiRegister(t, a, "data-1", "postgres", "passing")
	uiRegister(t, a, "data-1", "cache", "critical")
	a.SetIntention("admin", "orders", api.IntentionActionDeny)
	a.Put("/v1/config", `{"Kind":"service-defaults","Name":"payments","Protocol":"http"}`).Want(200)
	a.Put("/v1/connect/intentions/exact?source=api&destination=payments", `{"Permissions":[{"Action":"allow","HTTP":{"PathPrefix":"/charge"}}]}`).Want(200)
	return a
}

// uiPages reads each page, and sees it follow a change made elsewhere.
func uiPages(t *testing.T, browser context.Context) {
	a := uiShop(t)
	p := openTab(t, browser, "http://"+a.HTTPAddr())
	p.see(".edge", "web to api: allowed", "admin to orders: denied", "api to payments: per-request")
	p.see(".box", "web: 2 instances", "search: 1 of 2 passing", "cache: 0 of 1 passing")
	p.resize(1200, 560)
	p.see(".box", "postgres")
	p.screenshot("map") // docs/map.png
	p.resize(1280, 760)
	a.SetIntention("*", "api", api.IntentionActionDeny)
	p.see(".edge", "web to api: denied", "admin to api: denied")

	p.click("Services")
	p.see("main", "9 services, 2 in trouble", "1 warning", "1 critical")
	p.miss("main", "sidecar-proxy")
	p.screenshot("services")
	p.click("search")
	p.see("tbody", "app-1", "app-2", "search answered: warning", ":9100 → cache")
	p.see(".edge", "web to search", "search to cache")
	p.miss(".box", "postgres")
	p.screenshot("service")
	uiRegister(t, a, "app-2", "search", "critical")
	p.see("tbody", "search answered: critical")

	p.click("Nodes")
	p.see("main", "4 nodes, 1 linked", "server-1", "no agent")
	p.screenshot("nodes")
	p.click("data-1")
	p.see("main", "postgres-sidecar-proxy", "cache answered: critical")
	p.screenshot("node")
	a.Put("/v1/catalog/deregister", `{"Node":"data-1"}`).Want(200)
	p.see("main", "No such node")

	p.click("Servers")
	p.see("tbody", "server-1", "leader", a.RaftAddr())
	p.screenshot("servers")

	p.click("Certificates")
	roots := harness.Decode[api.CARootList](a.Get("/v1/connect/ca/roots"))
	p.see("main", roots.TrustDomain, "active", "72h")
	a.CLI("connect", "ca", "rotate").OK()
	p.see("tbody", "still trusted")
	p.screenshot("ca")
	p.click("Show PEM")
	p.see("dialog", "BEGIN CERTIFICATE")
	p.click("Close")

	p.click("Tokens")
	p.see("main", "ACLs are off")
	p.visit("nowhere")
	p.see("main", "There is no such page")

	p.click("Use the dark theme")
	p.do(chromedp.Reload())
	p.click("Map")
	p.see(".box", "postgres: not registered")
	if scheme := pageScript[string](p, `() => getComputedStyle(document.body).colorScheme`); scheme != "dark" {
		t.Errorf("after a reload the colour scheme is %q", scheme)
	}
	p.screenshot("dark")
	p.resize(400, 760)
	for _, page := range [][2]string{{"map", "Allowed"}, {"services", "payments"}, {"join", "Join tokens"}} {
		p.visit(page[0])
		p.see("main", page[1])
		p.screenshot("narrow-" + page[0])
		if width := pageScript[int](p, `() => document.documentElement.scrollWidth`); width > 400 {
			t.Errorf("in a window of 400 pixels, %s takes %d", page[0], width)
		}
	}
}

// uiExplain mends a real call from the map.
func uiExplain(t *testing.T, browser context.Context) {
	a := harness.Dev(t, harness.Config{})
	p := openTab(t, browser, uiURL(a, "map"))
	p.see("main", "No services to draw")
	p.screenshot("empty")
	a.Sidecar(harness.Workload{Name: "db"})
	web := a.Sidecar(harness.Workload{Name: "web", Upstreams: []string{"db"}})
	a.SetIntention("*", "db", api.IntentionActionDeny)

	p.click("web to db: denied")
	p.see(".explanation", "This call does not work")
	p.see(".steps .bad", "legate intention create")
	p.screenshot("explain")
	p.click("Set the intention")
	p.submit("Save")
	p.see(".edge", "web to db: allowed")
	p.see(".explanation", "This call works")
	harness.Check(t, harness.OpenEcho(t, web.Upstream["db"]).Ping())

	p.click("Explain a call")
	p.fill("Source", "web")
	p.fill("Destination", "dbb")
	p.submit("Explain")
	p.see(".explanation", "web → dbb", "This call does not work")
}

func uiKeyboard(t *testing.T, browser context.Context) {
	p := openTab(t, browser, uiURL(uiShop(t), "intentions"))
	p.see("tbody", "admin")
	p.press("n")
	p.see("dialog", "New intention")
	p.press(kb.Escape)
	p.miss("dialog", "New intention")
	p.press("?")
	p.see("dialog", "Keyboard shortcuts")
	p.screenshot("shortcuts")
	p.press(kb.Escape)
	p.miss("dialog", "Keyboard shortcuts")

	p.press("gs")
	p.see("tbody", "postgres")
	p.press("/crit")
	p.miss("tbody", "postgres")
	p.press(kb.ArrowDown + kb.Enter)
	p.see("main", "cache answered: critical")

	p.press("gm")
	p.see(".box", "admin")
	p.press("/postgres")
	p.miss(".box", "admin")
	p.press(kb.Tab + kb.Tab)
	p.see(".edge:focus", "orders to postgres")
	p.press(kb.Enter)
	p.see(".explanation", "orders → postgres")
	p.press(kb.Escape)
	p.miss("main", "orders → postgres")
}

func uiHostileNames(t *testing.T, browser context.Context) {
	const markup = `<img src=x onerror="window.hacked=1">'/../?#%zz&`
	a := harness.Dev(t, harness.Config{})
	uiRegister(t, a, markup, markup, "critical", "__proto__", "..", markup)
	uiRegister(t, a, "..", "..", "passing")
	uiRegister(t, a, "..", "__proto__", "passing", markup)
	uiRegister(t, a, "..", strings.Repeat("W", 200), "passing")

	p := openTab(t, browser, uiURL(a, "map"))
	staysText := func(selector string, texts ...string) {
		t.Helper()
		p.see(selector, texts...)
		if p.count("main img, dialog img") > 0 || pageScript[bool](p, `() => 'hacked' in window`) {
			t.Fatal("a name became markup")
		}
	}
	staysText(".edge", markup+" to __proto__", "__proto__ to "+markup, markup+" to "+markup)
	p.screenshot("hostile-map")
	p.click(markup + " to ..: allowed")
	staysText(".explanation", markup+" → ..", "This call does not work")
	p.click("Set the intention")
	p.click("deny")
	p.submit("Save")
	staysText(".edge", markup+" to ..: denied")

	p.click("Services")
	p.click(markup)
	staysText("tbody", markup+" answered: critical")
	p.screenshot("hostile-service")
	p.click(markup) // its node
	staysText("main", "no agent", markup+"-sidecar-proxy")
	p.click("Intentions")
	p.click("..")
	p.see("main", "1 instance")
	p.visit("intentions")
	p.click("Delete the intention from " + markup + " to ..")
	staysText("dialog", markup)
	p.submit("Delete")
	p.see("main", "No intentions")

	// If a name ever did reach the page as markup, the content policy would refuse it.
	if policy := harness.NewSite(t, a.HTTPAddr()).Get("/ui/").Header.Get("Content-Security-Policy"); !strings.Contains(policy, "script-src 'self';") || strings.Contains(policy, "unsafe") {
		t.Errorf("the content policy is %q", policy)
	}
}

// uiPrefix has a content path of its own, behind an ingress that strips a prefix and serves nothing else.
func uiPrefix(t *testing.T, browser context.Context) {
	a := harness.Dev(t, harness.Config{HCL: `ui_config { content_path = "/ops/console" }`})
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: a.HTTPAddr()})
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	ingress := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.URL.Path, "/legate/") {
			t.Errorf("the page asked for %s, outside its prefix", r.URL)
		}
		http.StripPrefix("/legate", proxy).ServeHTTP(w, r)
	}))
	t.Cleanup(ingress.Close)

	p := openTab(t, browser, ingress.URL+"/legate/")
	p.click("Key/Value")
	p.click("New key")
	p.fill("key", "through")
	p.fill("value", "the ingress")
	p.submit("Save")
	a.Get("/v1/kv/through?raw").Want(200, "the ingress")
	p.visit("join")
	p.see("[name=Address]", ingress.URL+"/legate")
	p.do(chromedp.Navigate(ingress.URL + "/legate/ops/console/dc1/services/consul"))
	p.see("main", "1 instance")
	p.do(chromedp.Navigate("http://" + a.HTTPAddr() + "/ops/console"))
	p.see("main", "No services to draw")
}

// uiOutage keeps a page open while the cluster loses its quorum, and then its last agent.
func uiOutage(t *testing.T, browser context.Context) {
	cluster := harness.StartCluster(t, 2, 0, harness.Config{HCL: `ui_config { enabled = true } performance { rpc_hold_timeout = "500ms" }`})
	first, second := cluster.Servers[0], cluster.Servers[1]
	p := openTab(t, browser, uiURL(first, "servers"))
	p.see("tbody", "leader", "voter")
	p.miss("tbody", "non-voter")
	second.Kill()
	p.see("main", "No cluster leader", "needs 2 of these voters", "server-2")
	p.screenshot("no-leader")
	p.click("Services")
	p.see("main", "knows of no leader", "consul")

	first.Kill()
	p.see("main", "The agent does not answer", "consul")
	p.screenshot("no-agent")
	cluster.Start()
	uiRegister(t, second, "app-1", "after-the-outage", "passing")
	p.see("tbody", "after-the-outage")
	p.miss("main", "does not answer", "no leader")
}

func uiManyServices(t *testing.T, browser context.Context) {
	const services, batch = 5000, 50
	a := harness.Dev(t, harness.Config{})
	name := func(i int) string { return fmt.Sprintf("service-%04d", i) }
	for first := 0; first < services; first += batch {
		node := fmt.Sprint("node-", first/batch)
		txn := api.TxnOps{{Node: &api.NodeTxnOp{Verb: api.NodeSet, Node: api.Node{Node: node, Address: "127.0.0.1"}}}}
		for i := first; i < first+batch; i++ {
			proxy := &api.AgentServiceConnectProxyConfig{DestinationServiceName: name(i), Upstreams: []api.Upstream{{DestinationName: name(i / 4), LocalBindPort: 9100}}}
			for _, s := range []api.AgentService{{Service: name(i)}, {Service: name(i) + "-proxy", Port: 1, Kind: api.ServiceKindConnectProxy, Proxy: proxy}} {
				txn = append(txn, &api.TxnOp{Service: &api.ServiceTxnOp{Verb: api.ServiceSet, Node: node, Service: s}})
			}
		}
		a.Put("/v1/txn", aclJSON(t, txn)).Want(200)
	}

	p := openTab(t, browser, uiURL(a, "kv"))
	p.see("main", "No keys here")
	timed := func(what string, step func()) {
		began := time.Now()
		step()
		t.Logf("%s took %v", what, time.Since(began).Round(time.Millisecond))
		// Time depends on the machine, but a small document keeps it short on any.
		if elements := p.count("*"); elements > 2500 {
			t.Errorf("after %s the page has %d elements", what, elements)
		}
	}
	timed("opening the list", func() { p.click("Services"); p.see(".more", "Showing 100 of 5,001") })
	timed("a search", func() { p.fill("Search name, tag or health", "4999"); p.see("tbody", "service-4999") })
	timed("opening the map", func() { p.click("Map"); p.see(".notice", "of 5,000 services") })
	p.screenshot("many")
	transform := func() string {
		return pageScript[string](p, `() => document.querySelector('.canvas svg > g').getAttribute('transform')`)
	}
	for name, move := range map[string]func(){
		"a drag":  func() { p.do(chromedp.DragAndDropXY(300, 300, 340, 420)) },
		"zooming": func() { p.click("Zoom in") },
		"a refit": func() { p.click("Fit the map") },
	} {
		before := transform()
		move()
		if transform() == before {
			t.Errorf("%s left the map at %s", name, before)
		}
	}
	timed("a live change", func() {
		a.SetIntention(name(4000), name(1000), "deny")
		p.see(".edge", "service-4000 to service-1000: denied")
	})
	timed("a search of the map", func() {
		p.fill("Search the map", name(777))
		p.see(".edge", "service-3108 to service-0777", "service-0777 to service-0194")
	})
	if boxes := p.count(".box"); boxes != 6 {
		t.Errorf("a service with one callee and four callers is drawn as %d boxes", boxes)
	}

	// A page that was left has given up its query, and so does a tab that is hidden.
	// A headless browser hides no tab, so the page is told that it did.
	waitForQueries := func(want float32) {
		harness.Eventually(t, fmt.Sprint(want, " blocking queries"), func() error {
			metrics := a.Get("/v1/agent/metrics")
			for _, gauge := range harness.Decode[api.MetricsInfo](metrics).Gauges {
				if strings.HasSuffix(gauge.Name, "rpc.queries_blocking") && gauge.Value == want {
					return nil
				}
			}
			return fmt.Errorf("the agent has %s", metrics.Body)
		})
	}
	setHidden := func(hidden string) {
		pageScript[bool](p, `hidden => Object.defineProperty(document, 'hidden', {value: hidden === 'yes', configurable: true}).dispatchEvent(new Event('visibilitychange'))`, hidden)
	}
	p.click("Nodes")
	p.see("main", "101 nodes")
	waitForQueries(1)
	setHidden("yes")
	waitForQueries(0)
	a.Put("/v1/catalog/deregister", `{"Node":"node-0"}`).Want(200)
	setHidden("no")
	p.see("main", "100 nodes")
}
