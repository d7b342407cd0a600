package local

import (
	"iter"
	"reflect"
	"strings"

	"github.com/tidwall/btree"

	"github.com/legate-mesh/legate/internal/model"
)

// origin says where a definition came from. Its text is part of the stored format.
type origin string

const (
	fromAPI  origin = "api"  // stays until it is deregistered
	fromFile origin = "file" // stays while the config files have it
)

// serviceEntry is one version of a registered service. It never changes, and
// its exported fields are the stored format.
type serviceEntry struct {
	Written *model.Service
	Origin  origin
	// Token is the secret that the service was registered with. It is kept only
	// to claim the service in the catalog. Empty means the agent's own for Origin.
	Token string `json:",omitempty"`
	// Sidecar marks a service that goes when its destination does.
	Sidecar bool `json:",omitempty"`
	// Leased marks a service that goes when it is not renewed.
	Leased bool `json:",omitempty"`

	// shown is Written, with any tags that were adopted from the catalog.
	shown *model.Service
	// replaced is closed once a newer version, or none, is in force.
	replaced chan struct{}
}

// revise returns a copy of e to change and put in its place.
func (e *serviceEntry) revise() *serviceEntry {
	next := *e
	next.replaced = make(chan struct{})
	return &next
}

// checkEntry is one version of a registered check, under the same rules.
type checkEntry struct {
	Definition model.CheckDefinition
	Origin     origin
}

func (e *checkEntry) id() string { return e.Definition.CheckID() }

func (e *checkEntry) checkType() string {
	if model.IsMaintenanceCheck(e.id()) {
		return model.CheckMaintenance
	}
	return e.Definition.Type()
}

// continues reports whether the results of old still say something about e.
func (e *checkEntry) continues(old *checkEntry) bool {
	return old != nil && old.checkType() == e.checkType() && old.Definition.ServiceID == e.Definition.ServiceID
}

func (e *checkEntry) equal(other *checkEntry) bool { return reflect.DeepEqual(e, other) }

// registry is what is registered on this node. Its trees are copied on write,
// so a published registry never changes and needs no lock.
type registry struct {
	services btree.Map[string, *serviceEntry]
	checks   btree.Map[string, *checkEntry]
	// byService has each check under its service's ID, or "", then NUL and its own.
	byService btree.Map[string, *checkEntry]
}

func (r *registry) service(id string) *serviceEntry {
	entry, _ := r.services.Get(id)
	return entry
}

func (r *registry) check(id string) *checkEntry {
	entry, _ := r.checks.Get(id)
	return entry
}

// checksOf yields a service's checks in the order of their IDs, or for "" the node's.
func (r *registry) checksOf(serviceID string) iter.Seq[*checkEntry] {
	prefix := serviceID + "\x00"
	return func(yield func(*checkEntry) bool) {
		r.byService.Ascend(prefix, func(key string, entry *checkEntry) bool {
			return strings.HasPrefix(key, prefix) && yield(entry)
		})
	}
}

// draft is a registry that is being changed, with the IDs that were written or removed.
type draft struct {
	registry
	touchedServices, touchedChecks []string
}

// fork returns a draft whose changes leave r as it is.
func (r *registry) fork() *draft {
	shared := *r // Copy writes to its receiver, which readers are using
	return &draft{registry: registry{
		services: *shared.services.Copy(), checks: *shared.checks.Copy(), byService: *shared.byService.Copy(),
	}}
}

// try runs edit on d, and undoes it if it fails.
func (d *draft) try(edit func(*draft) error) error {
	next := d.fork()
	next.touchedServices, next.touchedChecks = d.touchedServices, d.touchedChecks
	if err := edit(next); err != nil {
		return err
	}
	*d = *next
	return nil
}

func (d *draft) putService(entry *serviceEntry) {
	d.services.Set(entry.Written.ID, entry)
	d.touchedServices = append(d.touchedServices, entry.Written.ID)
}

// removeService removes a service with its checks.
func (d *draft) removeService(id string) {
	d.removeChecksOf(id, func(*checkEntry) bool { return true })
	d.services.Delete(id)
	d.touchedServices = append(d.touchedServices, id)
}

// putCheck leaves an equal check in place, so that it runs on undisturbed. But
// a workload that registers its TTL check again is alive, and gets a full TTL.
func (d *draft) putCheck(entry *checkEntry) {
	renews := entry.Origin == fromAPI && entry.checkType() == model.CheckTTL
	if !renews && entry.equal(d.check(entry.id())) {
		return
	}
	d.removeCheck(entry.id())
	d.checks.Set(entry.id(), entry)
	d.byService.Set(entry.Definition.ServiceID+"\x00"+entry.id(), entry)
	d.touchedChecks = append(d.touchedChecks, entry.id())
}

func (d *draft) removeCheck(id string) {
	if old, found := d.checks.Delete(id); found {
		d.byService.Delete(old.Definition.ServiceID + "\x00" + id)
		d.touchedChecks = append(d.touchedChecks, id)
	}
}

func (d *draft) removeChecksOf(serviceID string, goes func(*checkEntry) bool) {
	var ids []string
	for entry := range d.checksOf(serviceID) {
		if goes(entry) {
			ids = append(ids, entry.id())
		}
	}
	for _, id := range ids {
		d.removeCheck(id)
	}
}
