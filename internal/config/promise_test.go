package config

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/promise"
)

// A key that has an effect must keep one. A key that is only tolerated may gain
// one, and a file that has it must go on loading.
func TestPromisedKeysRemain(t *testing.T) {
	names := slices.Concat(
		keysOf(reflect.TypeFor[Config](), ""),
		keysOf(reflect.TypeFor[Watch](), "watches."),
		definitionKeys(reflect.TypeFor[model.ServiceDefinition](), "service."),
		definitionKeys(reflect.TypeFor[model.CheckDefinition](), "check."),
	)
	var tolerated []string
	for _, rule := range compat().rules {
		if rule.renamed != "" {
			names = append(names, rule.key)
		} else {
			tolerated = append(tolerated, rule.key)
		}
	}
	// These are read apart from Config, so only a load shows that they count.
	for key, value := range map[string]string{
		"service":                  `service { name = "a" }`,
		"services":                 `services = [{ name = "a" }]`,
		"check":                    `check { name = "a", ttl = "1m" }`,
		"checks":                   `checks = [{ name = "a", ttl = "1m" }]`,
		"watches":                  `watches = [{ type = "nodes", args = ["true"] }]`,
		"config_entries.bootstrap": `config_entries { bootstrap = [{ kind = "service-defaults", name = "a" }] }`,
	} {
		if c, err := tryLoad(t, "-hcl", value); err == nil && len(c.Services)+len(c.Checks)+len(c.Watches)+len(c.BootstrapEntries) == 1 {
			names = append(names, key)
		}
	}
	// A rule takes its key out of the file before Config sees it.
	names = slices.DeleteFunc(names, func(key string) bool { return slices.Contains(tolerated, key) })
	promise.Keep(t, "config-keys", names)
	promise.Keep(t, "tolerated-config-keys", tolerated, names...)
}

// definitionKeys is keysOf for a type that the API shares, whose keys are its fields' names in any case.
func definitionKeys(block reflect.Type, prefix string) (keys []string) {
	for block.Kind() == reflect.Pointer || block.Kind() == reflect.Slice || block.Kind() == reflect.Map {
		block = block.Elem()
	}
	// A sidecar's definition has the keys of a service's.
	if block.Kind() != reflect.Struct || strings.HasSuffix(prefix, ".SidecarService.") {
		return nil
	}
	for _, field := range reflect.VisibleFields(block) {
		if field.IsExported() && !field.Anonymous && cmp.Or(field.Tag.Get("key"), field.Tag.Get("json")) != "-" {
			keys = append(append(keys, prefix+field.Name), definitionKeys(field.Type, prefix+field.Name+".")...)
			for alias := range strings.FieldsFuncSeq(field.Tag.Get("alias"), func(r rune) bool { return r == ',' }) {
				keys = append(keys, prefix+alias)
			}
		}
	}
	return keys
}
