package chain

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"
)

// splitter returns a node whose splits all lead to resolvers: those of nested
// splitters are multiplied into it.
func (c *compiler) splitter(e *api.ServiceSplitterConfigEntry) (*Node, error) {
	if node := c.splitters[e.Name]; node != nil {
		return node, nil
	}
	if slices.Contains(c.nesting, e.Name) {
		return nil, fmt.Errorf("detected circular reference between service-splitter entries: [%s -> %s]", strings.Join(c.nesting, " -> "), e.Name)
	}
	if len(c.nesting) == maxDepth {
		return nil, fmt.Errorf("service-splitter %q is nested deeper than the fixed limit of %d", e.Name, maxDepth)
	}
	if err := c.checkProtocol(e.Name); err != nil {
		return nil, err
	}
	c.chain.Default = false
	c.nesting = append(c.nesting, e.Name)
	node := &Node{Type: SplitterNode, Name: scoped(e.Name)}
	for _, definition := range e.Splits {
		if err := c.addSplit(node, e.Name, definition); err != nil {
			return nil, err
		}
	}
	c.nesting = c.nesting[:len(c.nesting)-1]
	c.splitters[e.Name] = node
	return node, nil
}

func (c *compiler) addSplit(node *Node, owner string, definition api.ServiceSplit) (err error) {
	var next *Node
	if service := cmp.Or(definition.Service, owner); service == owner {
		next, err = c.resolver(c.local(service, definition.ServiceSubset))
	} else {
		next, err = c.splitterOrResolver(service, definition.ServiceSubset)
	}
	if err != nil {
		return err
	}
	if c.splits += max(1, len(next.Splits)); c.splits > maxSplits {
		return fmt.Errorf("service-splitter %q takes the chain over the fixed limit of %d splits", owner, maxSplits)
	}
	// A proxy takes the hash of a request once, before it picks a split.
	if b := next.LoadBalancer; node.LoadBalancer == nil && b != nil && (b.Policy == "ring_hash" || b.Policy == "maglev") {
		node.LoadBalancer = b
	}
	if next.Type == ResolverNode {
		node.Splits = append(node.Splits, Split{Definition: &definition, Weight: definition.Weight, NextNode: c.add(next)})
		return nil
	}
	for i, weight := range apportion(definition.Weight, next.Splits) {
		inner := *next.Splits[i].Definition
		inner.Weight = weight
		inner.RequestHeaders = joinHeaderChanges(definition.RequestHeaders, inner.RequestHeaders)
		inner.ResponseHeaders = joinHeaderChanges(definition.ResponseHeaders, inner.ResponseHeaders)
		node.Splits = append(node.Splits, Split{Definition: &inner, Weight: weight, NextNode: next.Splits[i].NextNode})
	}
	return nil
}

// apportion divides weight among splits in hundredths. It rounds their running
// total and not each share, so that the shares add up to weight exactly.
func apportion(weight float32, splits []Split) []float32 {
	hundredths := func(w float32) int { return int(math.Round(float64(w) * 100)) }
	shares := make([]float32, len(splits))
	total, given := 0, 0
	for i, split := range splits {
		total += hundredths(split.Weight)
		due := (hundredths(weight)*total + 5_000) / 10_000
		shares[i], given = float32(due-given)/100, due
	}
	return shares
}

// joinHeaderChanges makes both sets of changes. Where they name the same header, inner wins.
func joinHeaderChanges(outer, inner *api.HTTPHeaderModifiers) *api.HTTPHeaderModifiers {
	if outer == nil || inner == nil {
		return cmp.Or(outer, inner)
	}
	join := func(a, b map[string]string) map[string]string {
		joined := make(map[string]string, len(a)+len(b))
		maps.Copy(joined, a)
		maps.Copy(joined, b)
		return joined
	}
	removed := slices.Concat(outer.Remove, inner.Remove)
	slices.Sort(removed)
	return &api.HTTPHeaderModifiers{Add: join(outer.Add, inner.Add), Set: join(outer.Set, inner.Set), Remove: slices.Compact(removed)}
}
