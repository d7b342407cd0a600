package local_test

import (
	"testing"
	"time"

	"github.com/legate-mesh/legate/internal/local"
	"github.com/legate-mesh/legate/internal/model"
)

const almostALease = model.LeaseTTL - time.Second

func (r *rig) lease(hcl string) {
	r.t.Helper()
	r.must(r.RegisterService(r.t.Context(), anyone, local.Registration{Definition: parse[model.ServiceDefinition](hcl), Leased: true}))
}

func TestALeaseLastsFromItsLastRenewalOrARestart(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onDisk().start()
		r.lease(`name = "web", connect { sidecar_service { port = 9, check { id = "up", ttl = "1h", status = "passing" } } }`)
		const registered = "web web-sidecar-proxy:9 up=passing"
		pass(almostALease)
		r.must(r.RenewLease(writing("web"), "web"))
		pass(almostALease)
		r.want(registered)

		r.stop()
		pass(time.Minute)
		r.start()
		pass(almostALease)
		wantError(t, r.RenewLease(writing("db"), "web"), model.KindDenied, "service:write")
		r.want(registered)
		pass(2 * time.Second)
		r.want("")
		wantError(t, r.RenewLease(anyone, "web"), model.KindNotFound, "Unknown service")
	})
}

func TestRegisteringWithoutALeaseEndsIt(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.start()
		r.lease(`name = "web"`)
		r.register(`name = "web"`)
		wantError(t, r.RenewLease(anyone, "web"), model.KindInvalid, "without a lease")
		pass(time.Minute)
		r.want("web")
	})
}
