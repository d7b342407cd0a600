package local_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/legate-mesh/legate/internal/local"
	"github.com/legate-mesh/legate/internal/model"
)

func TestRestartKeepsServicesChecksAndStatus(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.files = filesOf(withSidecar("file"), `name = "gone", check { id = "gone", ttl = "1h" }`)
		r.onDisk().start().register(webWithTTL)
		r.register(`name = "removed", check { ttl = "1h" }`)
		r.must(r.DeregisterService(t.Context(), anyone, "removed"))
		r.must(r.SetMaintenance(t.Context(), anyone, local.Maintenance{ServiceID: "file", Enable: true}))
		r.report("ttl", model.Passing, "fine")
		pass(20 * time.Second)
		r.report("ttl", model.Passing, "fine")

		r.stop()
		pass(25 * time.Second)
		r.files = filesOf(withSidecar("early"), withSidecar("file"))
		r.start()
		pass(4 * time.Second)
		const rest = "early early-sidecar-proxy:21001 file file-sidecar-proxy:21000 web _service_maintenance:file=critical early-alias=passing file-alias=critical "
		if r.want(rest + "ttl=passing"); r.output("ttl") != "fine" {
			t.Errorf("output = %q", r.output("ttl"))
		}
		pass(time.Second) // the time away counts toward the TTL
		r.want(rest + "ttl=critical")

		r.report("ttl", model.Passing, "")
		r.stop()
		pass(time.Minute)
		r.start().wantAgent(rest + "ttl=critical")
	})
}

func TestSavedScriptDoesNotRunOnceScriptsAreOff(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.config.APIScripts = true
		r.onDisk().start().addCheck(`id = "c", args = ["true"], interval = "1h", status = "passing"`)
		r.config.APIScripts, r.config.FileScripts = false, true
		r.start()
		pass(2 * time.Hour)
		if r.want("c=critical"); !strings.Contains(r.output("c"), "enable_script_checks") {
			t.Errorf("output = %q", r.output("c"))
		}
	})
}

func TestDamagedFileStopsTheStart(t *testing.T) {
	r := newRig(t).onDisk().start()
	r.register(`name = "web", tags = ["original"]`)
	r.stop()
	path := r.config.Dir.Path("local/registry.db")
	whole, page := must(os.ReadFile(path)), os.Getpagesize()
	if mode := must(os.Stat(path)).Mode(); mode.Perm()&0o077 != 0 && os.PathSeparator == '/' {
		t.Errorf("the file holds tokens, and its mode is %s", mode)
	}
	for name, damaged := range map[string][]byte{
		"a changed value": bytes.ReplaceAll(whole, []byte("original"), []byte("0riginal")),
		"cut short":       whole[:2*page],
		"overwritten":     append(whole[:2*page:2*page], bytes.Repeat([]byte{0xAB}, len(whole)-2*page)...),
		"not a database":  bytes.Repeat([]byte("text"), page),
	} {
		// A failed open may leave the file locked, so each case has its own.
		other := newRig(t).onDisk()
		must(other.config.Dir.Subdir("local"))
		r.must(os.WriteFile(other.config.Dir.Path("local/registry.db"), damaged, 0o600))
		if _, err := local.Open(other.config, local.Files{}); err == nil || !strings.Contains(err.Error(), "registry.db") || !strings.Contains(err.Error(), "remove it") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func BenchmarkDurableRegistration(b *testing.B) {
	r := newRig(b).onDisk().start()
	var count atomic.Int64
	b.SetParallelism(16)
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			id := count.Add(1)
			def := &model.ServiceDefinition{ID: fmt.Sprint("web", id), Name: fmt.Sprint("web", id%50), Port: 80, Check: &model.CheckDefinition{TTL: model.Duration(time.Hour)}}
			if err := r.RegisterService(context.Background(), anyone, local.Registration{Definition: def}); err != nil {
				b.Error(err)
			}
		}
	})
}
