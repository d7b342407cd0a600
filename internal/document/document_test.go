package document

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

type probe struct {
	Name     string
	Interval time.Duration
	Args     []string `key:"args,script_args"`
	Header   map[string][]string
}

type common struct{ Meta map[string]string }

type service struct {
	common
	ServiceID string
	Port      int
	Flags     uint64
	Enabled   *bool
	Value     []byte
	Checks    []*probe `alias:"check"`
	Subsets   map[string]probe
	Config    map[string]any
	Created   time.Time
}

const serviceHCL = `# a comment
service_id = "web"
port = 0x50
flags = 9007199254740993
enabled = false
value = "aGk="
created = "2020-01-02T03:04:05Z"
meta { Snake_Key = "a" }
meta = { b = <<-EOT
    one

      two
    EOT
}
check { name = "a", interval = "10s", script_args = ["x", "y",] }
check { header { Accept = ["*/*"] } }
subsets "v1" { name = "one" }
subsets "v2" { name = "two" }
config { n = 1
  block { a = true }
  block { a = false }
}`

const serviceJSON = `{"ServiceID":"web","PORT":80.0,"Flags":9007199254740993,"Enabled":false,"Value":"aGk=",
"Created":"2020-01-02T03:04:05Z","Meta":[{"Snake_Key":"a"},{"b":"one\n\n  two\n"}],
"Checks":[{"Name":"a","Interval":10000000000,"Args":["x","y"]},null,{"Header":{"Accept":["*/*"]},"Args":null}],
"Subsets":{"v1":{"Name":"one"},"v2":{"Name":"two"}},"Config":{"n":1,"block":[{"a":true},{"a":false}]}}`

func decodeText(d Decoder, text string) (got service, err error) {
	root, err := Parse([]byte(text))
	if err == nil {
		err = d.Decode(root, &got)
	}
	return got, err
}

func TestEverySpellingDecodesAlike(t *testing.T) {
	want := service{
		common:    common{Meta: map[string]string{"Snake_Key": "a", "b": "one\n\n  two\n"}},
		ServiceID: "web", Port: 80, Flags: 9007199254740993, Enabled: new(false), Value: []byte("hi"),
		Created: time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC),
		Checks: []*probe{
			{Name: "a", Interval: 10 * time.Second, Args: []string{"x", "y"}},
			{Header: map[string][]string{"Accept": {"*/*"}}},
		},
		Subsets: map[string]probe{"v1": {Name: "one"}, "v2": {Name: "two"}},
		Config:  map[string]any{"n": int64(1), "block": []any{map[string]any{"a": true}, map[string]any{"a": false}}},
	}
	for _, clean := range []string{serviceHCL, serviceJSON} {
		crlf := strings.ReplaceAll(clean, "\n", "\r\n")
		little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
		big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(clean)
		for name, text := range map[string]string{"clean": clean, "BOM": "\ufeff" + clean, "CRLF": crlf, "UTF-16LE": little, "UTF-16BE": big} {
			if got, err := decodeText(Decoder{}, text); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%s of %.12q:\n got %+v, %v\nwant %+v", name, clean, got, err, want)
			}
		}
	}
}

func TestErrorsGiveLineAndKey(t *testing.T) {
	for text, want := range map[string]string{
		"\ncheck {}\ncheck {\n intervl = 1 }":             `line 4: check[1].intervl: unknown key (did you mean "Interval"?)`,
		"port = \"80\"":                                   "line 1: port: expected a number, found a string",
		"port = 1.5":                                      "line 1: port: expected a whole number",
		`{"flags":-1}`:                                    "line 1: flags: expected a whole number from 0",
		`check { interval = "5" }`:                        `check[0].interval: invalid duration "5"`,
		`meta = ["a"]`:                                    "meta: expected an object, found a list",
		`value = "!"`:                                     "value: expected base64",
		"port = 1\nservice_id =":                          "expected a value, found the end",
		"meta { a = } }":                                  `expected a value, found "}"`,
		"\nmeta {\n a = \"b\"":                            "line 2: not valid HCL: the { on this line is never closed",
		"service_id = <<EOT \na\nEOT":                     "line 1: not valid HCL: a heredoc starts with <<WORD and nothing more",
		"service_id = web":                                "found a word without quotes",
		"port = 99999999999999999999":                     "out of range",
		"port = 1\nservice_id = \"caf\xe9\"":              "line 2: this is not UTF-8",
		"{\"meta\":{}\n\"port\":1}":                       "line 2: not valid JSON",
		`{"port":1} {"port":2}`:                           "not valid JSON",
		`{"a\nb":1}`:                                      `"a\nb": unknown key`,
		strings.Repeat("[", 5_000_000):                    "limit of 64 levels",
		"a = " + strings.Repeat("[", 5_000_000):           "limit of 64 levels",
		strings.Repeat("a ", 100) + "{}":                  "limit of 64 levels",
		strings.Repeat("a{", 100):                         "limit of 64 levels",
		strings.Repeat("[", 65) + strings.Repeat("]", 65): "limit of 64 levels",
	} {
		if _, err := decodeText(Decoder{}, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50q: got %v, want %q", text, err, want)
		}
	}
}

func TestDecoderOptions(t *testing.T) {
	if _, err := decodeText(Decoder{}, "nope = 1"); !errors.Is(err, ErrUnknownKey) {
		t.Errorf("strict: got %v, want ErrUnknownKey", err)
	}
	var repeats []int
	loose := Decoder{IgnoreUnknown: true, Weak: true, Repeated: func(f Field) { repeats = append(repeats, f.Line) }}
	got, err := decodeText(loose, "nope = 1\nport = 1\nPort = \"80\"\nmeta { n = 2 }\ncheck { args = \"x\" }")
	if err != nil || got.Port != 80 || got.Meta["n"] != "2" || got.Checks[0].Args[0] != "x" || !reflect.DeepEqual(repeats, []int{3}) {
		t.Errorf("loose: got %+v, repeats %v, %v", got, repeats, err)
	}
	for appending, want := range map[bool][]string{false: {"b"}, true: {"a", "b"}} {
		p := probe{Name: "kept", Args: []string{"a"}}
		err := Decoder{Append: appending}.DecodeJSON([]byte(`{"name":null,"args":["b"]}`), &p)
		if err != nil || p.Name != "kept" || !reflect.DeepEqual(p.Args, want) {
			t.Errorf("Append=%v: got %+v, %v", appending, p, err)
		}
	}
	if got, err := decodeText(Decoder{}, `{"checks":[]}`); err != nil || got.Checks == nil {
		t.Errorf("an empty list must differ from none: got %#v, %v", got.Checks, err)
	}
}

func TestReadAllStopsAtTheLimit(t *testing.T) {
	if _, err := ReadAll(strings.NewReader(strings.Repeat(" ", MaxFileSize+1))); err == nil {
		t.Error("read past the limit")
	}
}

// FuzzParse holds that nothing panics, and that a tree survives being written
// as JSON and read again.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{serviceHCL, serviceJSON, "", "a = <<E\nE", `a = "${"x"}\777"`, "[1e999]", "\xff\xfea\x00"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		root, err := Parse(data)
		if err != nil {
			return
		}
		_ = Decoder{Weak: true, IgnoreUnknown: true}.Decode(root, new(service))
		first, err := json.Marshal(root)
		if err != nil {
			t.Fatal(err)
		}
		again, err := ParseJSON(first)
		if err != nil {
			if strings.Contains(err.Error(), "levels") {
				return // repeated blocks gain a level as a list
			}
			t.Fatalf("%s: %v", first, err)
		}
		second, _ := json.Marshal(again)
		var want, got any
		if json.Unmarshal(first, &want) == nil && (json.Unmarshal(second, &got) != nil || !reflect.DeepEqual(got, want)) {
			t.Fatalf("%s read back as %s", first, second)
		}
	})
}
