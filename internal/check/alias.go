package check

import (
	"fmt"

	"github.com/legate-mesh/legate/internal/model"
)

// Alias returns the result of a check that mirrors others: the worst of them.
// Its output names the first such check, and quotes that one's output if quote is set.
func Alias(checks []*model.Check, quote bool) Result {
	worst := model.WorstStatus(checks)
	if len(checks) == 0 {
		return passing("No checks found.")
	}
	for _, c := range checks {
		if c.Status != worst || worst == model.Passing {
			continue
		}
		output := fmt.Sprintf("Aliased check %q failing", c.Name)
		if quote {
			output += ": " + c.Output
		}
		return Result{worst, output}
	}
	return passing("All checks passing.")
}

// AliasMissing returns the result of an alias whose node, or whose service on it, does not exist.
func AliasMissing(node, serviceID string) Result {
	if serviceID == "" {
		return critical("Node %s could not be found", node)
	}
	return critical("Service %s could not be found on node %s", serviceID, node)
}
