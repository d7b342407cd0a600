package filter

import (
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"
	"pgregory.net/rapid"

	"github.com/legate-mesh/legate/internal/model"
)

var web = model.Instance{
	Node: &model.Node{Node: "n1", Meta: map[string]string{"rack-id": "7", "empty": ""}},
	Service: &model.Service{
		Service: "web", Port: 80, Tags: []string{"v1.2", "blue"},
		Meta:            map[string]string{"path": "/api", "version": "1.5", "quote": `a"b`},
		TaggedAddresses: map[string]model.ServiceAddress{"wan": {Port: 443}},
		Proxy:           model.Proxy{Upstreams: []model.Upstream{{DestinationName: "db"}, {DestinationName: "cache", LocalBindPort: 9191}}},
	},
	Checks: []*model.Check{{Status: model.Passing}, {Status: model.Warning, ServiceTags: []string{"blue"}}},
}

var verdicts = map[string]bool{
	" ":                                                          true,
	"Service.Service == web":                                     true,
	"Service.Service==Web":                                       false,
	"Service.Port != 80":                                         false,
	`Service.Port == "80"`:                                       true,
	"Service.Connect.Native == false":                            true,
	`Service.Meta.path == "/api"`:                                true,
	`Service.Meta.quote == "a\"b"`:                               true,
	"Service.Meta.version == 1.5":                                true,
	"Node.Meta[`rack-id`] == 7":                                  true,
	`Service["TaggedAddresses"].wan.Port == 443`:                 true,
	"Service.TaggedAddresses.lan.Port != 443":                    true,
	`Node.Meta.empty == ""`:                                      true,
	`Node.Meta.absent == ""`:                                     false,
	"Node.Meta.absent is empty":                                  true,
	`Node.Meta.absent matches ".*"`:                              false,
	"Node.Meta is not empty":                                     true,
	"path in Service.Meta":                                       true,
	"v1.2 in Service.Tags":                                       true,
	"v1 in Service.Tags":                                         false,
	"Service.Tags not contains blue":                             false,
	"e in Service.Service":                                       true,
	"Service.Service not matches `^w\\w+$`":                      false,
	"Checks.Status == warning":                                   true,
	"Checks.Status != warning":                                   true,
	"not Checks.Status == warning":                               false,
	"Checks.Status == critical":                                  false,
	"Checks.ServiceTags contains blue":                           true,
	"Service.Proxy.Upstreams.LocalBindPort == 9191":              true,
	"Service.Ports.Port != 1":                                    false,
	"Service.Proxy.TransparentProxy.DialedDirectly == false":     true,
	"Service.Port == 80 or Service.Port == 1 and Node.Node == x": true,
	"notes in Service.Tags or (Service.Port == 1)":               false,
	strings.Repeat("(", 64) + "Node.Node == n1" + strings.Repeat(")", 64): true,
}

var refusals = map[string]string{
	"Bogus == 1":                  `Selector "Bogus" is not valid: "Bogus" is none of Node, Service, Checks`,
	"Checks.status == passing":    `Selector "Checks.status" is not valid`,
	"Checks.Definition.HTTP == x": "is not valid",
	"Service.Port.x == 1":         "nothing lies below",
	"Service.Port == x":           "Failed to coerce",
	"Service.Tags == blue":        "use in, contains or is empty",
	"Service.Port is empty":       "use == or !=",
	"Service.Service == web-api":  "in quotes",
	"Service.Service ==":          "the filter ends",
	"Service.Service = web":       "at byte 17",
	`"web" == Service.Service`:    "where a selector must",
	`Node.Node == "n1`:            "closed string",
	"Node.Meta[a] == 1":           "closed string",
	"(Node.Node == n1":            `expected ")"`,
	"Node.Node == n1)":            "at byte 16",
	"Node.Node matches `(`":       "missing closing",
	strings.Repeat("(", 40):       "the filter ends",
	strings.Repeat("(", 65):       "fixed limit of 64",
	strings.Repeat("x", 9000):     "fixed limit of 8192",
	"Node.Node matches `" + strings.Repeat("a{1000}", 100) + "`": "expand past",
}

func TestVerdicts(t *testing.T) {
	for expression, want := range verdicts {
		if keep, err := Compile[model.Instance](expression); err != nil || keep(web) != want {
			t.Errorf("%s: want %v; the error is %v", expression, want, err)
		}
	}
}

func TestABadFilterIsRefusedWithoutAnItem(t *testing.T) {
	for expression, want := range refusals {
		if _, err := Compile[model.Instance](expression); model.KindOf(err) != model.KindInvalid || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: got %v, want %q", expression, err, want)
		}
	}
}

func TestFreeFormConfigIsComparedByWhatItHolds(t *testing.T) {
	var defaults api.ConfigEntry = &api.ProxyConfigEntry{Config: map[string]any{"protocol": "http", "limit": 5.0, "unset": nil}}
	for expression, want := range map[string]bool{
		"Config.protocol == http": true, "Config.limit == 5": true, "Config.limit == many": false, "Config.unset is empty": true,
	} {
		if keep, err := CompileLike(expression, defaults); err != nil || keep(defaults) != want {
			t.Errorf("%s: want %v; the error is %v", expression, want, err)
		}
	}
}

// formula draws an expression together with its truth.
func formula(t *rapid.T, depth int) (string, bool) {
	shape := rapid.IntRange(0, min(depth, 1)*3).Draw(t, "shape")
	if shape == 0 {
		if rapid.Bool().Draw(t, "truth") {
			return "Service.Port == 80", true
		}
		return "blue not in Service.Tags", false
	}
	a, isA := formula(t, depth-1)
	if shape == 1 {
		return "not " + a, !isA
	}
	b, isB := formula(t, depth-1)
	if shape == 2 {
		return "(" + a + " and " + b + ")", isA && isB
	}
	return "(" + a + " or " + b + ")", isA || isB
}

func TestConnectivesFollowLogic(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		expression, want := formula(t, 7)
		if keep, err := Compile[model.Instance](expression); err != nil || keep(web) != want {
			t.Fatalf("%s: want %v; the error is %v", expression, want, err)
		}
	})
}

func FuzzCompile(f *testing.F) {
	for expression := range verdicts {
		f.Add(expression)
	}
	for expression := range refusals {
		f.Add(expression)
	}
	f.Fuzz(func(t *testing.T, expression string) {
		keep, err := Compile[model.Instance](expression)
		if err != nil {
			if model.KindOf(err) != model.KindInvalid {
				t.Fatalf("%v is not of KindInvalid", err)
			}
			return
		}
		// It fails only for a blank filter, or past a limit.
		if drop, err := Compile[model.Instance]("not (" + expression + ")"); err == nil {
			for _, item := range []model.Instance{web, {}} {
				if keep(item) == drop(item) {
					t.Fatalf("%s agrees with its negation", expression)
				}
			}
		}
	})
}
