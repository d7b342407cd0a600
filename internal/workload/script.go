package workload

import (
	"context"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/check"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/telemetry"
)

// runScript runs a check with a task's directory and environment, and reports to the
// agent's TTL check. So the agent runs nothing, and needs no enable_script_checks.
func (r *runner) runScript(ctx context.Context, def model.CheckDefinition, t *task) {
	def.Args = t.expand(def.Args)
	settings := check.Settings{ScriptDir: t.spec.WorkDir, ScriptEnv: t.env.list()}
	var trouble telemetry.Trouble
	check.Run(ctx, &def, settings, def.Status, func(result check.Result) {
		limited, cancel := context.WithTimeout(ctx, renewTimeout)
		defer cancel()
		err := r.client.Agent().UpdateTTLOpts(def.ID, result.Output, string(result.Status), new(api.QueryOptions).WithContext(limited))
		if trouble.Changed(err) && err != nil && ctx.Err() == nil {
			t.log.Warn("cannot report a check's result", "check", def.ID, "error", err)
		}
	})
}
