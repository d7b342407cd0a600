package diagnose

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/apiclient"
	"github.com/legate-mesh/legate/internal/intention"
)

func (w *walk) intentions(ctx context.Context) (Finding, error) {
	// It is the service that a call ends at whose intentions count, not the name that was dialled.
	return w.onLegs(func(l *leg) (Finding, error) { return w.decide(ctx, l.chosen.Service) })
}

func (w *walk) decide(ctx context.Context, service string) (Finding, error) {
	query := url.Values{"by": {"destination"}, "name": {"default/" + service}}
	matches, _, err := apiclient.Get[map[string][]*api.Intention](ctx, w.API, "/v1/connect/intentions/match", query.Encode())
	if err != nil {
		return Finding{}, err
	}
	var applying []*api.Intention
	for _, list := range matches {
		applying = slices.DeleteFunc(list, func(i *api.Intention) bool {
			return !intention.IsLocal(i) || i.SourceName != w.source && i.SourceName != intention.Wildcard
		})
	}
	intention.Sort(applying)
	allow := fmt.Sprintf("legate intention create -allow -replace %s %s", word(w.source), word(service))
	if len(applying) == 0 && w.DefaultAllow {
		return found(OK, "no intention names %s => %s, and the default allows it", w.source, service), nil
	} else if len(applying) == 0 {
		return found(Failed, "no intention names %s => %s, and the default is to deny", w.source, service).cure("%s", allow), nil
	}

	deciding := applying[0]
	finding := found(OK, "%s decides", describeIntention(deciding))
	if len(applying) > 1 {
		outranked := make([]string, len(applying)-1)
		for i, other := range applying[1:] {
			outranked[i] = describeIntention(other)
		}
		finding.Detail += ", and outranks " + strings.Join(outranked, ", ")
	}
	switch {
	case deciding.Action == api.IntentionActionDeny:
		finding.Status, finding.Cure = Failed, allow
	case len(deciding.Permissions) > 0:
		finding.Status, finding.Detail = Warning, finding.Detail+". For each request: "+describePermissions(deciding.Permissions)
		if !intention.AllowsSome(deciding.Permissions, w.DefaultAllow) {
			finding.Status, finding.Detail, finding.Cure = Failed, finding.Detail+". No request gets past these", allow
		}
	}
	return finding, nil
}

func describeIntention(i *api.Intention) string {
	action := string(i.Action)
	if action == "" {
		action = count(len(i.Permissions), "HTTP permission")
	}
	return fmt.Sprintf("%s => %s (%s, precedence %d)", i.SourceName, i.DestinationName, action, i.Precedence)
}

func describePermissions(permissions []*api.IntentionPermission) string {
	var rules []string
	for _, p := range permissions {
		words := []string{string(p.Action)}
		if http := p.HTTP; http != nil {
			words = append(words, strings.Join(http.Methods, "|"), http.PathExact, http.PathRegex)
			if http.PathPrefix != "" {
				words = append(words, http.PathPrefix+"...")
			}
			for _, header := range http.Header {
				words = append(words, "by the header "+header.Name)
			}
		}
		rules = append(rules, strings.Join(slices.DeleteFunc(words, func(w string) bool { return w == "" }), " "))
	}
	return strings.Join(rules, "; ") + "; else the default"
}
