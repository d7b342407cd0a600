package httpapi

import (
	"net/http"
	"strings"

	"github.com/hashicorp/consul/api"
	"golang.org/x/net/http/httpguts"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/ops/thisnode"
)

// LocalServiceRoutes returns the routes that read this agent's services and checks.
func LocalServiceRoutes(node *thisnode.Reader) []Route {
	h := localServiceHandlers{node}
	get := func(path string, access Access, serve func(*Request) error) Route {
		return Route{Method: http.MethodGet, Path: "/v1/agent/" + path, Place: OnAgent, Access: access, Serve: serve}
	}
	return []Route{
		get("services", Filtered, h.services),
		get("checks", Filtered, h.checks),
		get("service/", Checked, h.service),
		get("health/service/id/", Checked, h.healthByID),
		get("health/service/name/", Checked, h.healthByName),
	}
}

type localServiceHandlers struct{ node *thisnode.Reader }

func (h localServiceHandlers) services(r *Request) error {
	return serveByID(r, h.node.Services, func(s *model.Service) (string, *api.AgentService) { return s.ID, h.node.Describe(s) })
}

func (h localServiceHandlers) checks(r *Request) error {
	return serveByID(r, h.node.Checks, func(c *model.Check) (string, *model.Check) { return c.CheckID, c })
}

// serveByID answers with an object of the items that the caller may see and ?filter= matches.
func serveByID[T, Shown any](r *Request, list func(*ops.Rights) []T, show func(T) (string, Shown)) error {
	rights := ops.RightsOf(r.Caller.Rights)
	items, err := filterList(r.Query.Get("filter"), list(rights))
	if err != nil {
		return err
	}
	byID := make(map[string]Shown, len(items))
	for _, item := range items {
		id, shown := show(item)
		byID[id] = shown
	}
	if rights.Filtered() {
		r.SetFiltered()
	}
	return r.JSON(byID)
}

func (h localServiceHandlers) service(r *Request) error {
	id, err := r.Name("service ID")
	if err != nil {
		return err
	}
	query := thisnode.ServiceQuery{ID: id, Hash: r.Query.Get("hash"), Deadline: r.Deadline, NeedsDefaults: r.Query.Has("merge-central-config")}
	service, err := h.node.Service(r.Context(), r.Caller, query)
	if err != nil {
		return err
	}
	r.SetIndex(0)
	r.Writer.Header().Set("X-Consul-ContentHash", service.ContentHash)
	return r.JSON(service)
}

// localHealth is one service in the answer of agent/health/service.
type localHealth struct {
	AggregatedStatus string
	Service          *api.AgentService
	Checks           []*model.Check
}

func (h localServiceHandlers) healthByID(r *Request) error {
	id, err := r.Name("service ID")
	if err != nil {
		return err
	}
	found, err := h.node.HealthByID(ops.RightsOf(r.Caller.Rights), id)
	switch {
	case err != nil:
		return err
	case len(found) == 0:
		return answerHealth(r, http.StatusNotFound, "ServiceId "+id+" not found", localHealth{AggregatedStatus: api.HealthCritical})
	}
	shown := h.show(found[0])
	return answerHealth(r, healthCode(found[0].Status), shown.AggregatedStatus, shown)
}

func (h localServiceHandlers) healthByName(r *Request) error {
	name, err := r.Name("service name")
	if err != nil {
		return err
	}
	found, err := h.node.HealthByName(ops.RightsOf(r.Caller.Rights), name)
	switch {
	case err != nil:
		return err
	case len(found) == 0:
		return answerHealth(r, http.StatusNotFound, "ServiceName "+name+" Not Found", []localHealth{})
	}
	worst, shown := 0, make([]localHealth, len(found))
	for i, health := range found {
		if shown[i] = h.show(health); healthCode(health.Status) > healthCode(found[worst].Status) {
			worst = i
		}
	}
	return answerHealth(r, healthCode(found[worst].Status), string(found[worst].Status), shown)
}

func (h localServiceHandlers) show(health thisnode.Health) localHealth {
	shown := localHealth{AggregatedStatus: string(health.Status), Service: h.node.Describe(health.Service), Checks: health.Checks}
	for _, c := range health.Checks {
		if c.Type == model.CheckMaintenance {
			shown.AggregatedStatus = api.HealthMaint
		}
	}
	return shown
}

// healthCode returns the status that load balancers act on. A worse health has a higher one.
func healthCode(status model.Status) int {
	switch status {
	case model.Passing:
		return http.StatusOK
	case model.Warning:
		return http.StatusTooManyRequests
	default:
		return http.StatusServiceUnavailable
	}
}

// answerHealth sends text if ?format=text or the Accept header asks for that, and otherwise value.
func answerHealth[T any](r *Request, status int, text string, value T) error {
	if httpguts.ValidHeaderFieldValue(text) { // it may quote the path
		r.Writer.Header().Set("X-Consul-Reason", text)
	}
	if r.Query.Get("format") == "text" || !r.Query.Has("format") && strings.HasPrefix(r.HTTP.Header.Get("Accept"), "text/plain") {
		r.Text(status, text)
		return nil
	}
	return r.JSONStatus(status, value)
}
