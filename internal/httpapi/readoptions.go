package httpapi

import (
	"cmp"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/legate-mesh/legate/internal/model"
)

// ReadOptions is the query parameters that every GET may have.
type ReadOptions struct {
	Index      uint64    // block until the answer's index is higher
	Deadline   time.Time // when a blocking read gives up, by ?wait or its default
	Stale      bool
	Consistent bool
	Cached     bool

	maxStale time.Duration
}

func (r *Request) parseReadOptions() (err error) {
	cfg, query := r.server.options.Config, r.Query
	if query.Get("index") != "" {
		if r.Index, err = r.Uint("index"); err != nil {
			return err
		}
	}
	wait, err := r.Duration("wait")
	if err != nil {
		return err
	}
	wait = min(cmp.Or(max(wait, 0), cfg.DefaultQueryTime), cfg.MaxQueryTime)
	if !r.Linked {
		wait += rand.N(wait/16 + 1) // so that watchers that began together drift apart
	}
	r.Deadline = time.Now().Add(wait)

	if r.maxStale, err = r.Duration("max_stale"); err != nil {
		return err
	}
	r.Stale = query.Has("stale") || r.maxStale > 0
	r.Consistent = query.Has("consistent")
	r.Cached = query.Has("cached") && cfg.HTTP.UseCache
	switch {
	case r.Consistent && r.Stale:
		return model.Invalid("Cannot specify ?stale with ?consistent, conflicting semantics.")
	case r.Consistent && query.Has("cached"):
		return model.Invalid("Cannot specify ?cached with ?consistent, conflicting semantics.")
	case cfg.DiscoveryMaxStale > 0 && !r.Consistent && !r.Stale && !query.Has("leader") && isDiscovery(r.Route.Path):
		r.Stale, r.maxStale = true, cfg.DiscoveryMaxStale
	}
	return nil
}

func isDiscovery(path string) bool {
	return strings.HasPrefix(path, "/v1/catalog/") || strings.HasPrefix(path, "/v1/health/") || strings.HasPrefix(path, "/v1/query/")
}

// lastContact returns how old this agent's knowledge of the cluster may be.
func (r *Request) lastContact() time.Duration {
	position, _ := r.server.options.Relay.Position()
	switch {
	case position.Leading():
		return 0
	case position.Server:
		return r.server.options.Raft.LastContact()
	case position.KnownLeader() || position.Lost.IsZero():
		return 0
	}
	return time.Since(position.Lost)
}

// SetIndex sends the headers of a read's answer: its index, unless that is
// zero, and how fresh it is. Route.Read does so by itself.
func (r *Request) SetIndex(index uint64) {
	position, _ := r.server.options.Relay.Position()
	consistency := "stale"
	if r.Consistent {
		consistency = "consistent"
	} else if position.Leading() && !r.Stale {
		consistency = "leader"
	}
	// The names are written in net/http's form, which spares it the conversion.
	header := r.Writer.Header()
	if index != 0 {
		header["X-Consul-Index"] = []string{strconv.FormatUint(index, 10)}
	}
	header["X-Consul-Knownleader"] = []string{strconv.FormatBool(position.KnownLeader())}
	header["X-Consul-Lastcontact"] = []string{strconv.FormatInt(r.lastContact().Milliseconds(), 10)}
	header["X-Consul-Effective-Consistency"] = []string{consistency}
	header["X-Consul-Query-Backend"] = []string{"blocking-query"}
}

// SetFiltered says that the caller's token hid part of the answer. An
// anonymous caller is not told, since that would reveal that something exists.
func (r *Request) SetFiltered() {
	if !r.Caller.Rights.Anonymous() {
		r.Writer.Header().Set("X-Consul-Results-Filtered-By-ACLs", "true")
	}
}

// SetCache sends the headers of a ?cached read's answer. held says that this agent had it already.
func (r *Request) SetCache(held bool) {
	header := r.Writer.Header()
	if !held {
		header["X-Cache"] = []string{"MISS"}
		return
	}
	header["X-Cache"] = []string{"HIT"}
	header["Age"] = []string{strconv.Itoa(int(r.lastContact().Seconds()))}
}
