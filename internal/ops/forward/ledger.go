package forward

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/legate-mesh/legate/internal/audit"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/telemetry"
	"github.com/legate-mesh/legate/internal/tunnel"
)

var (
	active  = telemetry.NewGauges("tunnel.active", "Tunnels that enter, cross or end at this agent.", "kind")
	opened  = telemetry.NewCounters("tunnel.opened", "Tunnels that were opened through this agent.", "kind")
	failed  = telemetry.NewCounters("tunnel.failed", "Tunnels that were lost or cut.", "kind")
	carried = telemetry.NewCounters("tunnel.bytes", "Data that this agent has carried in tunnels.", "kind", "direction")
	refused = telemetry.NewCounters("tunnel.refused", "Tunnels that were asked of this agent's API and not opened.", "fault")
)

// maxReason bounds what another agent can put into a line of a log.
const maxReason = 1024

// kind is what differs in the accounts of forwards and of relays.
type kind struct {
	name                     string
	began, ended             audit.Type
	active                   *telemetry.Gauge
	opened, failed, to, from *telemetry.Counter
}

var (
	forwards = newKind("forward", audit.Forward, audit.ForwardEnd)
	relays   = newKind("relay", audit.Relay, audit.RelayEnd)
)

func newKind(name string, began, ended audit.Type) *kind {
	refused.With(string(tunnel.Denied)) // so that the metric is there before the first refusal
	return &kind{
		name: name, began: began, ended: ended, active: active.With(name), opened: opened.With(name), failed: failed.With(name),
		to: carried.With(name, "to_target"), from: carried.With(name, "from_target"),
	}
}

func kindOf(request tunnel.Request) *kind {
	if request.IsRelay() {
		return relays
	}
	return forwards
}

// Ledger accounts for tunnels in the metrics, the agent's log and the audit log.
type Ledger struct {
	Node   string
	Audit  *audit.Log // nil if it is off
	Logger *slog.Logger
}

// entry is one open tunnel in the ledger.
type entry struct {
	ledger   *Ledger
	call     *Call
	opened   Opened
	began    time.Time
	to, from tally
}

// tally counts one direction's bytes.
type tally struct {
	own    atomic.Uint64
	metric *telemetry.Counter
}

func (t *tally) add(n int) {
	if n > 0 {
		t.own.Add(uint64(n))
		t.metric.Add(uint64(n))
	}
}

func (l *Ledger) begin(call *Call, o Opened) *entry {
	kind := kindOf(call.Request)
	e := &entry{ledger: l, call: call, opened: o, began: time.Now()}
	e.to.metric, e.from.metric = kind.to, kind.from
	kind.opened.Inc()
	kind.active.Add(1)

	// A machine's own log shows who reached it, even with the audit log off.
	level := slog.LevelDebug
	if o.Node == l.Node && !call.Request.IsRelay() {
		level = slog.LevelInfo
	}
	l.Logger.Log(context.Background(), level, "opened a "+kind.name, "target", call.Request.Target(), "address", o.Dialled,
		"accessor", call.Accessor, "from", call.Source, "entered_at", call.Entry)
	e.record(kind.began, func(*audit.Event) {})
	return e
}

func (e *entry) count(toTarget, fromTarget int) {
	e.to.add(toTarget)
	e.from.add(fromTarget)
}

func (e *entry) end(cause error) {
	kind := kindOf(e.call.Request)
	kind.active.Add(-1)
	if cause != nil && !errors.Is(cause, tunnel.ErrReset) {
		kind.failed.Inc()
	}
	e.record(kind.ended, func(event *audit.Event) {
		event.Object["BytesToTarget"] = strconv.FormatUint(e.to.own.Load(), 10)
		event.Object["BytesFromTarget"] = strconv.FormatUint(e.from.own.Load(), 10)
		event.Object["Duration"] = time.Since(e.began).Round(time.Millisecond).String()
		if cause != nil {
			event.Reason = clip(cause.Error())
		}
	})
}

func (e *entry) record(what audit.Type, complete func(*audit.Event)) {
	if e.ledger.Audit == nil {
		return
	}
	event := eventOf(e.call, what, http.StatusSwitchingProtocols)
	event.Object["Node"], event.Object["Address"] = clip(e.opened.Node), clip(e.opened.Dialled)
	complete(&event)
	e.ledger.Audit.Record(event)
}

// refuse records the denial of a call that came over the link. The API records those of its own callers.
func (l *Ledger) refuse(call *Call, refusal *tunnel.Refusal) {
	if l.Audit == nil || !refusal.Fault.Forbids() {
		return
	}
	event := eventOf(call, audit.Denial, http.StatusForbidden)
	if event.Reason = clip(refusal.Message); refusal.Message == model.ErrUnknownToken.Error() {
		event.Type = audit.UnknownToken
	}
	l.Audit.Record(event)
}

func eventOf(call *Call, what audit.Type, status int) audit.Event {
	return audit.Event{
		Type: what, Accessor: call.Accessor, Node: call.Entry, Source: clip(call.Source),
		Method: http.MethodGet, Path: call.Request.Route(), Object: Describe(call.Request), Status: status,
	}
}

// Describe returns what the audit log says of a request.
func Describe(request tunnel.Request) map[string]string {
	if request.IsRelay() {
		return map[string]string{"Target": request.Target(), "Instance": request.Instance, "SourceService": request.Source}
	}
	return map[string]string{"Target": request.Target(), "Port": strconv.Itoa(int(request.Port))}
}

func clip(text string) string { return text[:min(len(text), maxReason)] }
