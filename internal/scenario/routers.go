package scenario

// routers are the scenarios about what happens to a request on the caller's side.
func routers() []Scenario {
	toFirst, toSecond := Want{From: only("api-1")}, Want{From: only("api-2")}
	return []Scenario{
		{
			Name: "http-routes",
			Entries: []string{speaks(Callee, "http"), speaks("admin", "http"), versions, `
				Kind = "service-router"
				Name = "api"
				Routes = [
					{ Match { HTTP { PathPrefix = "/admin/" } }, Destination { Service = "admin", PrefixRewrite = "/" } },
					{ Match { HTTP { PathExact = "/Exact", CaseInsensitive = true } }, Destination { ServiceSubset = "v2" } },
					{ Match { HTTP { PathRegex = "/users/[0-9]+", Methods = ["PUT"] } }, Destination { ServiceSubset = "v2" } },
					{ Match { HTTP { Header = [{ Name = "x-canary", Exact = "yes" }] } }, Destination { ServiceSubset = "v2" } },
					{ Match { HTTP { QueryParam = [{ Name = "beta", Present = true }] } }, Destination { ServiceSubset = "v2" } },
				]`},
			Instances: append(versioned(), Instance{ID: "admin-1", Service: "admin"}),
			Calls: []Call{
				{Path: "/a//b%2Fc?x=1;y=%zz", Want: Want{From: only("api-1"), Path: "/a//b%2Fc?x=1;y=%zz"}},
				{Path: "/admin/users?all", Want: Want{From: only("admin-1"), Path: "/users?all"}},
				{Path: "/exact", Want: toSecond},
				{Path: "/exact/more", Want: toFirst},
				{Method: "PUT", Path: "/users/7", Body: "x", Want: toSecond},
				{Method: "PUT", Path: "/users/7/photo", Want: toFirst},
				{Path: "/users/7", Want: toFirst},
				{Header: map[string]string{"X-Canary": "yes"}, Want: toSecond},
				{Header: map[string]string{"X-Canary": "no"}, Want: toFirst},
				{Path: "/?beta", Want: toSecond},
			},
		},
		{
			Name: "http2-split",
			Entries: []string{speaks(Callee, "http2"), versions, `
				Kind = "service-splitter"
				Name = "api"
				Splits = [{ Weight = 80, ServiceSubset = "v1" }, { Weight = 20, ServiceSubset = "v2" }]`},
			Instances: versioned(),
			Calls:     []Call{{Times: 100, Want: Want{From: map[string]int{"api-1": 80, "api-2": 20}}}},
		},
		{
			Name: "http-header-changes",
			Entries: []string{speaks(Callee, "http"), `
				Kind = "service-splitter"
				Name = "api"
				Splits = [{
					Weight = 100
					RequestHeaders { Set { x-split = "all" } }
					ResponseHeaders { Add { x-split = "all" } }
				}]`, `
				Kind = "service-router"
				Name = "api"
				Routes = [{
					Match { HTTP { PathPrefix = "/" } }
					Destination {
						RequestHeaders { Add { x-trail = "proxy" }, Set { x-tier = "gold" }, Remove = ["x-debug"] }
						ResponseHeaders { Set { x-routed = "yes" }, Remove = ["server"] }
					}
				}]`},
			Instances: []Instance{{ID: "api-1"}},
			Calls: []Call{{
				Header: map[string]string{"X-Trail": "web", "X-Tier": "tin", "X-Debug": "1", "X-Forwarded-For": "192.0.2.1"},
				Want: Want{
					Header:         map[string]string{"X-Trail": "web,proxy", "X-Tier": "gold", "X-Debug": "", "X-Split": "all", "X-Forwarded-For": "192.0.2.1"},
					ResponseHeader: map[string]string{"X-Routed": "yes", "X-Split": "all", "Server": ""},
				},
			}},
		},
		{
			Name: "http-retries",
			Entries: []string{speaks(Callee, "http"), `
				Kind = "service-router"
				Name = "api"
				Routes = [{
					Match { HTTP { PathPrefix = "/" } }
					Destination { NumRetries = 2, RetryOnStatusCodes = [429], RetryOnConnectFailure = true }
				}]`},
			Instances: []Instance{{ID: "api-1"}, {ID: "api-2", Answers: 429}, {ID: "api-3", Dead: true}},
			Calls:     []Call{{Method: "POST", Body: "sent whole each time", Times: 9, Want: toFirst}},
		},
		{
			Name: "http-timeouts",
			Entries: []string{speaks(Callee, "http"), speaks("nobody", "http"), `
				Kind = "service-router"
				Name = "api"
				Routes = [
					{ Match { HTTP { PathPrefix = "/slow/total" } }, Destination { RequestTimeout = "100ms" } },
					{ Match { HTTP { PathPrefix = "/slow/idle" } }, Destination { IdleTimeout = "100ms" } },
					{ Match { HTTP { PathPrefix = "/nobody" } }, Destination { Service = "nobody" } },
				]`},
			Instances: []Instance{{ID: "api-1"}},
			Calls: []Call{
				{Path: "/slow/total", Want: Want{Status: 504}},
				{Path: "/slow/idle", Want: Want{Status: 504}},
				{Path: "/nobody", Want: Want{Status: 503}},
				{Want: toFirst},
			},
		},
	}
}
