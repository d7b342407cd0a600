package config

import (
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/legate-mesh/legate/internal/document"
)

// keysOf returns the dotted key of every setting of a block that this package declares.
func keysOf(block reflect.Type, prefix string) (keys []string) {
	for _, field := range reflect.VisibleFields(block) {
		key := field.Tag.Get("key")
		if key == "" || key == "-" {
			continue
		}
		keys = append(keys, prefix+key)
		inner := field.Type
		if inner.Kind() == reflect.Map {
			inner = inner.Elem()
		}
		if inner.Kind() == reflect.Struct && inner.PkgPath() == block.PkgPath() {
			keys = append(keys, keysOf(inner, prefix+key+".")...)
		}
	}
	return keys
}

func TestEveryKeyIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/config.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, key := range slices.Concat(keysOf(reflect.TypeFor[Config](), ""), keysOf(reflect.TypeFor[Watch](), "")) {
		if !regexp.MustCompile("`" + key[strings.LastIndex(key, ".")+1:] + "[` ]").Match(page) {
			t.Errorf("docs/config.md lacks %s", key)
		}
	}
}

func TestCompatibilityRulesAgreeWithConfig(t *testing.T) {
	own := keysOf(reflect.TypeFor[Config](), "")
	for old, current := range renamedKeys {
		if !slices.Contains(own, current) {
			t.Errorf("%s is renamed to %s, which does not exist", old, current)
		}
	}
	listed := slices.Concat(slices.Collect(maps.Keys(renamedKeys)), slices.Collect(maps.Keys(guardedKeys)), satisfiedKeys)
	for _, keys := range ignoredKeys {
		listed = append(listed, keys...)
	}
	if len(listed) != len(compat().rules) {
		t.Errorf("%d keys are listed, but only %d are distinct", len(listed), len(compat().rules))
	}
	for _, key := range own {
		if _, hidden := compat().rules[document.Fold(key)]; hidden {
			t.Errorf("%s has a rule, so its field would never be set", key)
		}
	}
}

func TestReloadNamesWhatNeedsARestart(t *testing.T) {
	running := mustLoad(t)
	next := mustLoad(t, "-log-level=debug", "-log-json", "-http-port=1", "-node-meta=a:b", "-hcl", `service { name = "web" } acl { tokens { agent = "t" } }`)
	if got := running.NeedsRestart(next); !slices.Equal(got, []string{"ports", "log_json"}) {
		t.Errorf("NeedsRestart = %q", got)
	}
	inForce := running.Reloaded(next)
	if got := show(inForce.LogLevel, inForce.Ports.HTTP, len(inForce.Services), running.LogLevel); got != "debug 8500 1 info" {
		t.Errorf("after the reload: %s", got)
	}
}
