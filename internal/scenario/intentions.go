package scenario

import "github.com/hashicorp/consul/api"

// intentions are the scenarios about what the called side lets in.
func intentions() []Scenario {
	one, denied := []Instance{{ID: "api-1"}}, Want{Status: 403}
	return []Scenario{
		{
			Name:        "http-permissions",
			DefaultDeny: true,
			Entries: []string{speaks(Callee, "http"), `
				Kind = "service-intentions"
				Name = "api"
				Sources = [{
					Name = "web"
					Permissions = [
						{ Action = "allow", HTTP { PathPrefix = "/admin", Header = [{ Name = "x-role", Exact = "root" }] } },
						{ Action = "deny", HTTP { PathPrefix = "/admin" } },
						{ Action = "deny", HTTP { Header = [{ Name = ":path", Contains = "debug=1" }] } },
						{ Action = "allow", HTTP { PathPrefix = "/", Methods = ["GET"] } },
					]
				}]`},
			Instances: one,
			Calls: []Call{
				{Path: "/x/../public?q=/admin", Want: Want{Path: "/public?q=/admin"}},
				{Path: "/admin", Want: denied},
				{Path: "//admin", Want: denied},
				{Path: "/x/../admin", Want: denied},
				{Path: "/%61dmin", Want: denied},
				{Path: "/x/%2e%2e/admin", Want: denied},
				{Path: "/x/..%2fadmin", Want: denied},
				{Path: "/x/..;/admin", Want: denied},
				{Path: "/public?debug=1", Want: denied},
				{Path: "/admin", Header: map[string]string{"X-Role": "root"}, Want: Want{Path: "/admin"}},
				{Method: "POST", Path: "/public", Want: denied},
			},
		},
		{
			Name: "grpc-wildcard-leaves-the-rest-to-the-default",
			Entries: []string{speaks(Callee, "grpc"), `
				Kind = "service-intentions"
				Name = "api"
				Sources = [{ Name = "*", Permissions = [{ Action = "deny", HTTP { PathRegex = "/shop.Admin/.*" } }] }]`},
			Instances: one,
			Calls: []Call{
				{Method: "POST", Path: "/shop.Admin/Wipe", Want: denied},
				{Method: "POST", Path: "/shop.Cart/Add", Want: Want{From: only("api-1")}},
			},
		},
		{
			Name:        "http-deny-and-exposed-path",
			DefaultDeny: true,
			Entries:     []string{speaks(Callee, "http")},
			Instances:   one,
			Expose:      api.ExposeConfig{Paths: []api.ExposePath{{Path: "/health", ListenerPort: 21500, LocalPathPort: 8080, Protocol: "http"}}},
			Calls: []Call{
				{Path: "/health", Want: denied},
				{Exposed: true, Path: "/health?full", Header: map[string]string{"X-Forwarded-Client-Cert": "URI=forged"},
					Want: Want{Path: "/health?full", Header: map[string]string{"X-Forwarded-Client-Cert": ""}}},
				{Exposed: true, Path: "/", Want: Want{Status: 404}},
				{Exposed: true, Path: "/health/../admin", Want: Want{Status: 404}},
			},
		},
	}
}
