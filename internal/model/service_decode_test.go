package model

import (
	"strings"
	"testing"

	"github.com/legate-mesh/legate/internal/document"
)

func TestEveryCheckBlockIsACheck(t *testing.T) {
	for text, want := range map[string]string{
		`check { tcp = "a:1" }`:                                                  "a:1",
		`check { tcp = "a:1" } check { tcp = "b:1" }`:                            "a:1 b:1",
		`check { tcp = "a:1" } checks = [{ tcp = "b:1" }]`:                       "a:1 b:1",
		`check { tcp = "a:1" } checks = [{ tcp = "b:1" }] check { tcp = "c:1" }`: "a:1 b:1 c:1",
		`{"Check": [{"TCP": "a:1"}, {"TCP": "b:1"}], "Checks": null}`:            "a:1 b:1",
	} {
		node, err := document.Parse([]byte(text))
		var def ServiceDefinition
		if err == nil {
			err = document.Decode(node, &def)
		}
		var targets []string
		for _, c := range def.AllChecks() {
			targets = append(targets, c.TCP)
		}
		if got := strings.Join(targets, " "); err != nil || got != want {
			t.Errorf("%s: got %q (%v), want %q", text, got, err, want)
		}
	}
}
