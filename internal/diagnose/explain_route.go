package diagnose

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/chain"
)

// leg is one way that a call can take through the discovery chain.
type leg struct {
	share    string          // which calls take it; empty for all
	optional bool            // only calls that match a router's rule do
	targets  []*chain.Target // in the order that they are tried

	chosen    *chain.Target // the first with a healthy instance
	instances []*api.ServiceEntry
}

func legsOf(c *chain.Chain) []*leg {
	var legs []*leg
	var follow func(name string, way leg)
	follow = func(name string, way leg) {
		node := c.Nodes[name]
		for i, route := range node.Routes {
			next := way
			if next.optional = i < len(node.Routes)-1; next.optional {
				next.share = fmt.Sprintf("rule %d of the router: ", i+1)
			}
			follow(route.NextNode, next)
		}
		for _, split := range node.Splits {
			next := way
			if next.share += fmt.Sprintf("%g%% ", split.Weight); split.Weight > 0 {
				follow(split.NextNode, next)
			}
		}
		if resolver := node.Resolver; resolver != nil {
			way.targets = []*chain.Target{c.Targets[resolver.Target]}
			if resolver.Failover != nil {
				for _, id := range resolver.Failover.Targets {
					way.targets = append(way.targets, c.Targets[id])
				}
			}
			legs = append(legs, &way)
		}
	}
	follow(c.StartNode, leg{})
	return legs
}

func nameOf(target *chain.Target) string {
	if target.ServiceSubset != "" {
		return "the subset " + target.ServiceSubset + " of " + target.Service
	}
	return target.Service
}

// eachLeg runs check on the legs that every call may take. A leg passes if any
// of its targets does, and otherwise has the finding of its first.
func (w *walk) eachLeg(check func(service string) (Finding, error)) (Finding, error) {
	var passed []Finding
	for _, l := range w.legs {
		if l.optional {
			continue
		}
		var findings []Finding
		for _, target := range l.targets {
			finding, err := check(target.Service)
			if err != nil {
				return Finding{}, err
			}
			findings = append(findings, finding)
		}
		i := slices.IndexFunc(findings, Finding.passed)
		if i < 0 {
			return findings[0], nil
		}
		passed = append(passed, findings[i])
	}
	return merge(passed), nil
}

// merge makes one finding of several that passed.
func merge(findings []Finding) Finding {
	merged := Finding{Status: OK}
	var details []string
	for _, f := range findings {
		if !slices.Contains(details, f.Detail) {
			details = append(details, f.Detail)
		}
		if f.Status == Warning && merged.Status == OK {
			merged.Status, merged.Cure = Warning, f.Cure
		}
	}
	merged.Detail = strings.Join(details, "; ")
	return merged
}

// route picks the instances of each leg, as a proxy would.
func (w *walk) route(ctx context.Context) (Finding, error) {
	var findings []Finding
	for _, l := range w.legs {
		if err := w.choose(ctx, l); err != nil {
			return Finding{}, err
		}
		first := l.targets[0]
		mend := fmt.Sprintf("legate config read -kind service-resolver -name %s > resolver.json; edit it; legate config write resolver.json", word(first.Service))
		switch {
		case l.chosen == first:
			findings = append(findings, found(OK, "%sto %s, over %s", l.share, nameOf(first), w.chain.Protocol))
			continue
		case l.chosen != nil:
			findings = append(findings, found(Warning, "%s%s has no healthy instance, so calls fail over to %s", l.share, nameOf(first), nameOf(l.chosen)))
			continue
		}
		dead := found(Failed, "%sto %s, which has no healthy instance in the mesh", l.share, nameOf(first)).cure("%s", mend)
		if !w.isLocal(first) {
			dead.Detail = fmt.Sprintf("%sto %s in another datacenter or cluster, which Legate cannot reach", l.share, first.Service)
		} else if first.Subset.Filter != "" {
			dead.Detail += " that matches " + first.Subset.Filter
		}
		if !l.optional {
			return dead, nil
		}
		dead.Status = Warning
		findings = append(findings, dead)
	}
	return merge(findings), nil
}

func (w *walk) isLocal(target *chain.Target) bool {
	return target.Peer == "" && (target.Datacenter == "" || strings.EqualFold(target.Datacenter, w.Datacenter))
}

func (w *walk) choose(ctx context.Context, l *leg) error {
	for _, target := range l.targets {
		if !w.isLocal(target) {
			continue
		}
		query := url.Values{"filter": {target.Subset.Filter}, "passing": {fmt.Sprint(target.Subset.OnlyPassing)}, "near": {"_agent"}}
		entries, _, err := w.instances(ctx, "connect", target.Service, query.Encode())
		if err != nil {
			return err
		}
		if l.instances = usable(entries); len(l.instances) > 0 {
			l.chosen = target
			break
		}
	}
	return nil
}

// reached returns the legs that lead somewhere.
func (w *walk) reached() []*leg {
	return slices.DeleteFunc(slices.Clone(w.legs), func(l *leg) bool { return l.chosen == nil })
}

// onLegs runs check on each leg that leads somewhere. A failure on an optional one is only a warning.
func (w *walk) onLegs(check func(*leg) (Finding, error)) (Finding, error) {
	var findings []Finding
	for _, l := range w.reached() {
		finding, err := check(l)
		if err != nil || !finding.passed() && !l.optional {
			return finding, err
		}
		if !finding.passed() {
			finding.Status, finding.Detail = Warning, l.share+finding.Detail
		}
		findings = append(findings, finding)
	}
	return merge(findings), nil
}
