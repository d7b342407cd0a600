package agenttoken

import (
	"testing"

	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/datadir"
)

func open(t *testing.T, dir *datadir.Dir, persist bool, tokens config.Tokens) *Store {
	t.Helper()
	store, err := Open(config.ACL{EnableTokenPersistence: persist, Tokens: tokens}, dir)
	if err != nil {
		t.Fatal(err)
	}
	return store
}

func TestFallbacks(t *testing.T) {
	store := open(t, datadir.Ephemeral(), false, config.Tokens{Default: "d", DNS: "n"})
	for kind, want := range map[Kind]string{Default: "d", Agent: "d", Registration: "d", DNS: "n", Recovery: ""} {
		if got := store.Get(kind); got != want {
			t.Errorf("%s = %q, want %q", kind, got, want)
		}
	}
	if store.Is(Recovery, "") || store.Is(Recovery, "d") {
		t.Error("an unset recovery token matches something")
	}
}

func TestOverrides(t *testing.T) {
	for persist, want := range map[bool]struct{ reloaded, restarted string }{true: {"set", "set"}, false: {"edited", "file"}} {
		dir, err := datadir.Open(t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = dir.Close() })
		store := open(t, dir, persist, config.Tokens{Agent: "file"})
		_, changed := store.Watch(Agent)
		if err := store.Set(Agent, "set"); err != nil {
			t.Fatal(err)
		}
		select {
		case <-changed:
		default:
			t.Error("Set woke no watcher")
		}
		if store.Set(Agent, "two\nlines") == nil {
			t.Error("a secret that cannot go into a header was taken")
		}
		if store.Reload(config.Tokens{Agent: "file"}); store.Get(Agent) != "set" {
			t.Errorf("persist=%v: a reload that changed nothing dropped the override", persist)
		}
		if store.Reload(config.Tokens{Agent: "edited"}); store.Get(Agent) != want.reloaded {
			t.Errorf("persist=%v: after a reload, %q", persist, store.Get(Agent))
		}
		if got := open(t, dir, persist, config.Tokens{Agent: "file"}).Get(Agent); got != want.restarted {
			t.Errorf("persist=%v: after a restart, %q", persist, got)
		}
	}
}
