package e2e

import (
	"strings"
	"testing"

	"github.com/legate-mesh/legate/e2e/harness"
)

func TestKeysThatAreNotUTF8AreNamedByExportAndImport(t *testing.T) {
	t.Parallel()
	source, destination := harness.Dev(t, harness.Config{}), harness.Dev(t, harness.Config{})
	// JSON lists the first three under one name, which only the third has.
	for _, key := range []string{"caf%E8", "caf%E9", "caf%EF%BF%BD", "plain%3F%EF%BF%BD"} {
		source.Put("/v1/kv/"+key, key).Want(200)
	}

	exported := source.CLI("kv", "export")
	if strings.Count(exported.OK(), `"key"`) != 4 || strings.Count(exported.Stderr, `"caf\ufffd" is not UTF-8`) != 2 || strings.Contains(exported.Stderr, "plain") {
		t.Errorf("the export was\n%s\nand warned\n%s", exported.Stdout, exported.Stderr)
	}
	destination.CLI("kv", "import", "-prefix=copy", exported.Stdout).Fails(0, `Warning: "copy/caf\ufffd" is listed more than once`)

	destination.CLI("import", "-from", source.HTTPAddr()).Fails(1, "caf", "not UTF-8", "2 could not be copied")
	for _, key := range []string{"caf%EF%BF%BD", "plain%3F%EF%BF%BD"} {
		if got := destination.Get("/v1/kv/" + key + "?raw").Body; got != key {
			t.Errorf("%s was copied as %q", key, got)
		}
	}
}
