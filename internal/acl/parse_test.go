package acl

import (
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/legate-mesh/legate/internal/model"
)

const samplePolicy = `# the web tier
key_prefix "web/" { policy = "write" }
key "web/caf` + "\u00e9" + `" {
  policy = "deny"
}
service "web" {
  policy     = "write"
  intentions = "read"
}
operator = "read"
`

func TestEveryFormOfAPolicyReadsTheSame(t *testing.T) {
	want := []Rule{
		{Resource: Key, Name: "web/", Prefix: true, Level: Write},
		{Resource: Key, Name: "web/caf\u00e9", Level: Deny},
		{Resource: Service, Name: "web", Level: Write, Intentions: Read},
		{Resource: Operator, Level: Read},
	}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(samplePolicy)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"HCL":       samplePolicy,
		"formatted": Format(want),
		"CRLF":      strings.ReplaceAll(samplePolicy, "\n", "\r\n"),
		"BOM":       "\ufeff" + samplePolicy,
		"UTF-16":    utf16,
		"capitals":  strings.NewReplacer("policy", "Policy", "key", "KEY", `"deny"`, `"DENY"`).Replace(samplePolicy),
		"JSON": `{"key_prefix":{"web/":{"policy":"write"}},"key":{"web/caf\u00e9":{"policy":"deny"}},
			"service":{"web":{"policy":"write","intentions":"read"}},"operator":"read","acl":"","node":null}`,
		"JSON lists": `{"key_prefix":[{"web/":[{"policy":"write"}]}],"key":[{"web/caf\u00e9":[{"policy":"deny"}]}],
			"service":[{"web":[{"policy":"write"},{"intentions":"read"}]}],"operator":"read"}`,
	} {
		got, err := Parse(text)
		if err != nil || !reflect.DeepEqual(got, Policy{Rules: want}) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestAPolicyThatDoesNotParseIsRefusedWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		`key_prefix "secret/" { polic = "deny" }`:                 `unknown setting "polic"`,
		`key_prefix "secret/" { policy = "read" polic = "deny" }`: `unknown setting "polic"`,
		`key "a" { policy = "denied" }`:                           `not "denied"`,
		`key "a" { policy = true }`:                               "must be one of",
		`key "a" {}`:                                              "has no policy",
		`key "a" "b" { policy = "deny" }`:                         `unknown setting "b"`,
		`key { policy = "deny" }`:                                 "needs a name",
		`key = "deny"`:                                            "needs a name",
		`node "a" { policy = "list" }`:                            `not "list"`,
		`node "a" { policy = "read" intentions = "read" }`:        `unknown setting "intentions"`,
		`service "a" { intentions = "write" }`:                    "has no policy",
		`operator { policy = "deny" }`:                            "not an object",
		`key "a" { policy = "deny"`:                               "never closed",
		`key "a" { policy = deny }`:                               "a word without quotes",
		`{"key":{"a":{"policy":"read"} "b":{"policy":"deny"}}}`:   "",
		`[]`: "expected an object",
		"key " + strings.Repeat(`"a" `, 1000) + `{ policy = "deny" }`: "nested deeper",
	} {
		_, err := Parse("\n\n" + text)
		if model.KindOf(err) != model.KindInvalid || !strings.Contains(err.Error(), "line 3") || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want line 3 and %q", text, err, want)
		}
	}
}

func TestAnUnknownKindOfRuleIsAWarningAndGrantsNothing(t *testing.T) {
	for _, kind := range []string{"catalog_prefix", "namespace", "intention", "operator_prefix"} {
		got, err := Parse(kind + ` "" { polic = 3 key_prefix "" { policy = "write" } }`)
		if err != nil || len(got.Rules) != 0 || len(got.Warnings) != 1 || !strings.Contains(got.Warnings[0], kind) {
			t.Errorf("%s: got %+v, %v", kind, got, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(samplePolicy)
	f.Add(`{"service":[{"web":[{"policy":"write"}]}]}`)
	f.Add(Format(everything(Write)))
	f.Fuzz(func(t *testing.T, text string) {
		policy, err := Parse(text)
		if err != nil && model.KindOf(err) != model.KindInvalid {
			t.Fatalf("not a 400: %v", err)
		}
		for _, rule := range policy.Rules {
			if rule.Level == noRule {
				t.Fatalf("%+v has no level", rule)
			}
		}
		Compile(false, policy.Rules)
	})
}
