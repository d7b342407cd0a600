//go:build interop

package e2e

import (
	"strings"
	"testing"

	"github.com/legate-mesh/legate/e2e/faults"
)

func TestInteropEveryPromiseHoldsUnderFaultsAndEveryCheckCanFail(t *testing.T) {
	t.Parallel()
	// This seed pauses the leader and cuts it off while the others can elect one, and starts a server on a full disk.
	faults.Isolated(t, faults.Options{Seed: 235478}, func(t *testing.T, trial *faults.Trial) {
		trial.Run()

		words := map[string]string{
			"kv":       "planted-register is not linearizable",
			"locks":    "planted-lock is not linearizable",
			"writes":   "ledger/planted is lost",
			"watches":  "missed the last change",
			"tokens":   "with a limited token",
			"mesh":     "denied calls reached db",
			"recovery": "exited by itself",
		}
		violations := trial.Plant(trial.Checks()...)
		for _, name := range trial.Checks() {
			if err := violations[name]; err == nil || words[name] == "" || !strings.Contains(err.Error(), words[name]) {
				t.Errorf("the check of %s did not catch its planted fault: %v", name, err)
			}
		}
	})
}
