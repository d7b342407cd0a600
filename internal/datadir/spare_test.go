package datadir

import (
	"os"
	"strings"
	"testing"
)

func TestWriteIntoTradesTwoFilesAndMakesNoThird(t *testing.T) {
	d, err := Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = d.Close() }()
	for _, name := range []string{"spare", "vote"} {
		if err := d.Write(name, []byte(strings.Repeat("x", 100))); err != nil {
			t.Fatal(err)
		}
	}
	for _, content := range []string{"1", "a longer one", "3"} {
		spare, _ := os.Stat(d.Path("spare"))
		if err := d.WriteInto("spare", "vote", []byte(content)); err != nil {
			t.Fatal(err)
		}
		vote, _ := os.Stat(d.Path("vote"))
		if got, err := d.Read("vote"); err != nil || string(got) != content || !os.SameFile(spare, vote) {
			t.Fatalf("read %q, %v, want %q in what was the spare", got, err, content)
		}
	}
}
