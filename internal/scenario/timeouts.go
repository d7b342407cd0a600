package scenario

// localTimeouts are the scenarios about how long the called side waits for its application.
func localTimeouts() (all []Scenario) {
	for _, kind := range []string{"request", "idle"} {
		all = append(all, Scenario{
			Name: "local-" + kind + "-timeout",
			// The caller's own limit must not be what ends the call.
			Entries:     []string{speaks(Callee, "http"), `Kind = "service-resolver", Name = "api", RequestTimeout = "1h"`},
			Instances:   []Instance{{ID: "api-1"}},
			ProxyConfig: map[string]any{"local_" + kind + "_timeout_ms": 100},
			Calls:       []Call{{Path: "/slow", Want: Want{Status: 504}}},
		})
	}
	return all
}
