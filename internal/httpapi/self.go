package httpapi

import (
	"net/http"
	"runtime"
	"strconv"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/model"
)

// Stats is what `legate info` prints: figures by section and name.
type Stats map[string]map[string]string

// Self is what an agent knows about itself.
type Self struct {
	// Config returns the configuration in force, which a reload changes.
	Config func() *config.Config
	// Profile returns what the agent tells its cluster about itself.
	Profile func() model.Profile
	// AddStats adds the figures of the agent's parts.
	AddStats func(Stats)
	// Reload reads the configuration files again.
	Reload func() error
}

// SelfRoutes returns the routes that describe and reload this agent.
func SelfRoutes(self Self) []Route {
	return []Route{
		{Method: http.MethodGet, Path: "/v1/agent/self", Place: OnAgent, Access: Checked, Serve: self.describe},
		{Method: http.MethodGet, Path: "/v1/agent/version", Place: OnAgent, Access: Public, Serve: serveVersion},
		{Method: http.MethodGet, Path: "/v1/agent/host", Place: OnAgent, Access: Checked, Serve: self.describeHost},
		{Method: http.MethodPut, Path: "/v1/agent/reload", Place: OnAgent, Access: Checked, Serve: self.reload},
	}
}

// selfAnswer has only objects at its top, since clients decode it as a map of maps.
type selfAnswer struct {
	Config      selfConfig
	DebugConfig debugConfig
	Coord       coordinate
	Member      *api.AgentMember
	Stats       Stats
	Meta        map[string]string
	XDS         *selfXDS `json:"xDS,omitempty"`
}

// selfXDS describes the agent's gRPC ports, if it has any.
type selfXDS struct {
	SupportedProxies map[string][]string
	Port             int
	Ports            struct{ Plaintext, TLS int }
}

// envoyReleases are those that xDS is written for. Nomad runs the first, and
// without this list an Envoy that is too old for version 3.
var envoyReleases = []string{"1.35.3", "1.34.7", "1.33.9", "1.32.12"}

func selfXDSOf(ports config.Ports) *selfXDS {
	if ports.GRPC <= 0 && ports.GRPCTLS <= 0 {
		return nil
	}
	xds := &selfXDS{SupportedProxies: map[string][]string{"envoy": envoyReleases}, Port: ports.GRPC}
	if xds.Ports.Plaintext, xds.Ports.TLS = ports.GRPC, ports.GRPCTLS; ports.GRPCTLS > 0 {
		xds.Port = ports.GRPCTLS
	}
	return xds
}

type selfConfig struct {
	Datacenter, PrimaryDatacenter string
	NodeName, NodeID              string
	Server                        bool
	Version, Revision, BuildDate  string // Version is the Consul release, which clients gate features on
	LegateVersion                 string
}

// coordinate is a network coordinate that has never been measured.
type coordinate struct {
	Vec                       [8]float64
	Error, Adjustment, Height float64
}

func (s Self) describe(r *Request) error {
	cfg := s.Config()
	if err := r.Caller.Rights.Require(acl.Agent.Read(cfg.NodeName)); err != nil {
		return err
	}
	build := model.ThisBuild()
	profile := s.Profile()
	return r.JSON(selfAnswer{
		Config: selfConfig{
			Datacenter: cfg.Datacenter, PrimaryDatacenter: cfg.Datacenter, NodeName: cfg.NodeName, NodeID: profile.Node.ID, Server: cfg.Server,
			Version: model.ConsulVersion, Revision: build.Revision, BuildDate: build.Date, LegateVersion: model.Version,
		},
		DebugConfig: debugConfigOf(cfg, profile.Node.ID),
		Coord:       coordinate{Error: 1.5, Height: 1e-5},
		Member:      AgentMember(profile, model.MemberAlive),
		Stats:       s.stats(cfg, build),
		Meta:        profile.Node.Meta,
		XDS:         selfXDSOf(cfg.Ports),
	})
}

func (s Self) stats(cfg *config.Config, build model.Build) Stats {
	stats := Stats{
		"build":  {"version": model.ConsulVersion, "legate_version": model.Version, "revision": build.Revision, "prerelease": ""},
		"consul": {"acl": "disabled", "server": strconv.FormatBool(cfg.Server)},
		"runtime": {
			"os": runtime.GOOS, "arch": runtime.GOARCH, "version": runtime.Version(), "goroutines": strconv.Itoa(runtime.NumGoroutine()),
			"cpu_count": strconv.Itoa(runtime.NumCPU()), "max_procs": strconv.Itoa(runtime.GOMAXPROCS(0)),
		},
	}
	if cfg.ACL.Enabled {
		stats["consul"]["acl"] = "enabled"
	}
	if cfg.Server {
		stats["consul"]["bootstrap"], stats["consul"]["known_datacenters"] = strconv.FormatBool(cfg.Bootstrap), "1"
	}
	s.AddStats(stats)
	return stats
}

func serveVersion(r *Request) error {
	build := model.ThisBuild()
	return r.JSON(struct{ SHA, BuildDate, HumanVersion, FIPS, LegateVersion string }{
		SHA: build.Revision, BuildDate: build.Date, HumanVersion: model.ConsulVersion, LegateVersion: model.Version,
	})
}

func (s Self) reload(r *Request) error {
	if err := r.Caller.Rights.Require(acl.Agent.Write(s.Config().NodeName)); err != nil {
		return err
	}
	if err := s.Reload(); err != nil {
		// The fault is in the files, whatever its kind, and not in this request.
		return model.Refused("Failed to reload configuration: %w", err)
	}
	return nil
}
