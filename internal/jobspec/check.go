package jobspec

import (
	"cmp"
	"fmt"
	"math"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/legate-mesh/legate/internal/model"
)

const (
	defaultCheckInterval = 10 * time.Second
	defaultCheckTimeout  = 2 * time.Second
	// scriptSlack is how late a script's result may be before the agent takes it for critical.
	scriptSlack = 30 * time.Second
)

// readCheck adds a check to s. hasPort says whether the service names a port, even a wrong one.
func (in *instance) readCheck(b *block, s *Service, hasPort bool) {
	defer b.finish()
	b.ignore("on_update")
	b.require("type")
	b.choice("address_mode", "host", "auto")
	service := &s.Definition
	def := model.CheckDefinition{
		ID:   fmt.Sprintf("service:%s:%d", service.ID, len(service.Checks)+1),
		Name: cmp.Or(b.text("name"), fmt.Sprintf("service: %q check", service.Name)), Notes: b.text("notes"),
		Status:                 model.Status(b.choice("initial_status", "critical", "warning", "passing")),
		Interval:               model.Duration(b.duration("interval", defaultCheckInterval)),
		Timeout:                model.Duration(b.duration("timeout", defaultCheckTimeout)),
		SuccessBeforePassing:   b.number("success_before_passing", 0, 0, math.MaxInt32),
		FailuresBeforeWarning:  b.number("failures_before_warning", 0, 0, math.MaxInt32),
		FailuresBeforeCritical: b.number("failures_before_critical", 0, 0, math.MaxInt32),
		TLSServerName:          b.text("tls_server_name"), TLSSkipVerify: b.flag("tls_skip_verify"),
	}
	task := cmp.Or(in.readTaskName(b), s.Task)
	address := net.JoinHostPort(service.Address, strconv.Itoa(cmp.Or(in.readPort(b, "port"), service.Port)))
	kind := b.choice("type", model.CheckTCP, model.CheckHTTP, model.CheckGRPC, model.CheckScript)
	if kind != model.CheckScript && !hasPort && !b.has("port") {
		b.faultf("this check needs a port, its own or its service's")
	}
	switch kind {
	case model.CheckTCP:
		def.TCP = address
	case model.CheckHTTP:
		readHTTPCheck(b, &def, address)
	case model.CheckGRPC:
		def.GRPC, def.GRPCUseTLS = strings.TrimSuffix(address+"/"+b.text("grpc_service"), "/"), b.flag("grpc_use_tls")
	case model.CheckScript:
		b.require("command")
		if task == "" {
			task = in.impliedTask(b, "a script check")
		}
		def.Args = append([]string{b.text("command")}, b.list("args")...)
		s.Scripts = append(s.Scripts, Script{Check: def, Task: task})
		def = model.CheckDefinition{ID: def.ID, Name: def.Name, Notes: def.Notes, Status: def.Status, TTL: def.Interval + def.Timeout + model.Duration(scriptSlack)}
	}
	service.Checks = append(service.Checks, def)
}

func readHTTPCheck(b *block, def *model.CheckDefinition, address string) {
	b.require("path")
	def.HTTP = b.choice("protocol", "http", "https") + "://" + address + "/" + strings.TrimPrefix(b.text("path"), "/")
	def.Method, def.Body, def.Header = b.text("method"), b.text("body"), map[string][]string{}
	for _, header := range b.all("header") {
		for name := range header.body.Attributes {
			def.Header[name] = append(def.Header[name], header.list(name)...)
		}
		header.finish()
	}
}
