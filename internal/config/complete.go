package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/legate-mesh/legate/internal/document"
	"github.com/legate-mesh/legate/internal/model"
)

// complete fills in the settings that depend on others or on the machine, and
// puts each into the one form that Config promises.
func (l *loader) complete() {
	l.completeIdentity()
	l.completeRole()
	l.completeTLS()
	l.completeNetwork()
	l.completeJoin()
	l.completeForward()
	l.completeDNS()
	l.completeOutputs()
	l.Connect.CA.Normalize()
	l.EnableLocalScriptChecks = l.EnableLocalScriptChecks || l.EnableScriptChecks
	l.UI.ContentPath = "/" + strings.Trim(cmp.Or(l.UI.ContentPath, "ui"), "/") + "/"
	// As in Consul, raising the limit on a value makes room for it in a transaction.
	if !l.isSet("limits.txn_max_req_len") {
		l.Limits.TxnMaxReqLen = max(l.Limits.TxnMaxReqLen, 2*l.Limits.KVMaxValueSize)
	}
}

func (l *loader) completeIdentity() {
	l.DatacenterGiven = l.isSet("datacenter")
	l.Datacenter = strings.ToLower(l.Datacenter)
	l.PrimaryDatacenter = cmp.Or(strings.ToLower(l.PrimaryDatacenter), l.Datacenter)
	l.NodeID = strings.ToLower(l.NodeID)
	if l.NodeName = strings.TrimSpace(l.NodeName); l.NodeName == "" {
		name, err := l.host.name()
		if err != nil {
			l.fail("node_name", "not set, and the host name is unknown: %w", err)
		}
		l.NodeName = name
	}
}

func (l *loader) completeRole() {
	if l.Dev {
		l.DataDir = ""
	}
	l.validateRole()
	if l.BootstrapExpect == 1 || l.Dev && l.Server && l.JoinToken == "" {
		l.Bootstrap, l.BootstrapExpect = true, 0
	}
	if !l.isSet("leave_on_terminate") {
		l.LeaveOnTerminate = !l.Server
	}
	if !l.isSet("skip_leave_on_interrupt") {
		l.SkipLeaveOnInterrupt = l.Server
	}
	if l.Performance.RaftMultiplier == 0 {
		l.Performance.RaftMultiplier = defaults().Performance.RaftMultiplier
	}
}

func (l *loader) completeJoin() {
	l.Encrypt = Secret(strings.TrimSpace(string(l.Encrypt)))
	if path, ok := strings.CutPrefix(string(l.JoinToken), "@"); ok {
		token, err := readSecret(path)
		// A token is needed once, so its file may well be gone by the next start.
		if errors.Is(err, os.ErrNotExist) && l.hasRunBefore() {
			l.warn("join_token", "%w; going on with the key in the data directory", err)
			err = nil
		}
		l.check("join_token", err)
		l.JoinToken = token
	}
	l.JoinToken = Secret(strings.TrimSpace(string(l.JoinToken)))
	// With no other way in, the agent would wait alone for ever.
	if l.isSet("join_token") && l.JoinToken == "" && !l.Server && len(l.StartJoin)+len(l.RetryJoin) == 0 && !l.hasRunBefore() {
		l.fail("join_token", "the join token is empty: give the one that legate join-token create prints")
	}
	// Since Consul 1.15, start_join is only another name for retry_join.
	key := "retry_join"
	if len(l.RetryJoin) == 0 {
		key = "start_join"
	}
	l.StartJoin, l.RetryJoin = nil, l.joinAddresses(key, slices.Concat(l.StartJoin, l.RetryJoin))
}

func (l *loader) completeForward() {
	var err error
	l.Forward, err = model.ParseForwardRules(l.AllowForward)
	l.check("allow_forward", err)
}

func (l *loader) hasRunBefore() bool {
	entries, err := os.ReadDir(l.DataDir)
	// Whoever runs validate may well be unable to read the agent's directory.
	return len(entries) > 0 || errors.Is(err, os.ErrPermission)
}

func readSecret(path string) (Secret, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	data, err := document.ReadAll(file)
	if err == nil {
		data, err = document.Text(data)
	}
	if err != nil {
		return "", document.InFile(path, err)
	}
	if strings.TrimSpace(string(data)) == "" {
		return "", fmt.Errorf("%s is empty", path)
	}
	return Secret(data), nil
}

func (l *loader) completeDNS() {
	qualify := func(domain string) string { return strings.ToLower(strings.Trim(domain, ".")) + "." }
	l.Domain = qualify(l.Domain)
	if l.AltDomain != "" {
		l.AltDomain = qualify(l.AltDomain)
	}
	l.Recursors = l.recursorAddresses(l.Recursors)
}

// completeOutputs settles the log, the audit log and scheduled snapshots.
func (l *loader) completeOutputs() {
	l.LogLevel = strings.ToLower(l.LogLevel)
	l.LogFile = logPath(l.LogFile)
	if l.Snapshot.Path == "" && l.DataDir != "" {
		l.Snapshot.Path = filepath.Join(l.DataDir, "backups")
	}
	if l.Audit.Enabled && len(l.Audit.Sinks) == 0 && l.DataDir != "" {
		l.Audit.Sinks = map[string]AuditSink{"default": {
			// Anyone can cause a denial, and this disk also holds the Raft log.
			Path: filepath.Join(l.DataDir, "audit", "audit.json"), RotateBytes: 100 << 20, RotateMaxFiles: 10,
		}}
	}
	for name, sink := range l.Audit.Sinks {
		sink.Type, sink.Format = cmp.Or(sink.Type, "file"), cmp.Or(sink.Format, "json")
		sink.DeliveryGuarantee, sink.Mode = cmp.Or(sink.DeliveryGuarantee, "best-effort"), cmp.Or(sink.Mode, "0600")
		if sink.RotateBytes == 0 {
			sink.RotateDuration = cmp.Or(sink.RotateDuration, defaults().LogRotateDuration)
		}
		l.Audit.Sinks[name] = sink
	}
}

// logPath returns the file that log_file stands for.
func logPath(written string) string {
	if written == "" {
		return ""
	}
	if os.IsPathSeparator(written[len(written)-1]) || isDirectory(written) {
		return filepath.Join(written, "consul.log")
	}
	// What is there already, such as /dev/stdout, is meant as it is.
	if _, err := os.Lstat(written); err != nil && filepath.Ext(written) == "" {
		return written + ".log"
	}
	return written
}
