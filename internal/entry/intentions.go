package entry

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/intention"
	"github.com/legate-mesh/legate/internal/model"
)

// MaxSources bounds the intentions toward one destination, which would
// otherwise grow one request at a time past any limit on a body.
const MaxSources = 10_000

const maxDescriptionLength = 512

// SameSource reports whether two sources are about the same callers.
func SameSource(a, b *api.SourceIntention) bool { return callersOf(a) == callersOf(b) }

type callers struct{ name, peer, samenessGroup string }

func callersOf(s *api.SourceIntention) callers { return callers{s.Name, s.Peer, s.SamenessGroup} }

// SortSources puts exact names before wildcards, and otherwise keeps the order.
func SortSources(sources []*api.SourceIntention) {
	slices.SortStableFunc(sources, func(a, b *api.SourceIntention) int { return cmp.Compare(b.Precedence, a.Precedence) })
}

// Source turns an intention, as its routes take it, into a prepared source of
// its destination's entry. It ignores the fields that the server sets.
func Source(i *api.Intention) (*api.SourceIntention, error) {
	source := &api.SourceIntention{
		Name: i.SourceName, Peer: i.SourcePeer, SamenessGroup: i.SourceSamenessGroup, Type: i.SourceType,
		Action: i.Action, Permissions: i.Permissions, Description: i.Description, LegacyMeta: i.Meta,
	}
	err := cmp.Or(
		servicePattern("SourceName", i.SourceName),
		servicePattern("DestinationName", i.DestinationName),
		checkScope("SourceNS", i.SourceNS, i.SourceName),
		checkScope("DestinationNS", i.DestinationNS, i.DestinationName),
		checkScope("SourcePartition", i.SourcePartition, ""),
		checkScope("DestinationPartition", i.DestinationPartition, ""),
		oneOf("SourceType", i.SourceType, api.IntentionSourceConsul),
		model.ValidateMeta("Meta", i.Meta, true),
		checkText(reflect.ValueOf(i)),
		prepareSource(source, i.DestinationName),
	)
	if err != nil {
		return nil, model.Invalid("Invalid intention: %w", err)
	}
	return source, nil
}

// checkScope accepts */* too, which with one namespace means the same as *.
func checkScope(field, scope, name string) error {
	if scope == "" || scope == api.IntentionDefaultNamespace || scope == Wildcard && name == Wildcard {
		return nil
	}
	return fmt.Errorf("%s %.80q does not exist: Legate has only the default one, so leave it out", field, scope)
}

func prepareIntentions(e *api.ServiceIntentionsConfigEntry) error {
	listed, ids := seen[callers]{}, seen[string]{}
	err := cmp.Or(
		servicePattern("Name", e.Name),
		refuse(len(e.Sources) == 0, "Sources must hold at least one source: to remove them all, delete the entry"),
		refuse(len(e.Sources) > MaxSources, fmt.Sprintf("Sources is over the fixed limit of %d", MaxSources)),
		refuse(e.JWT != nil && e.Name == Wildcard, "JWT cannot be set for the wildcard destination"),
		optional("JWT", e.JWT, checkJWTRequirement),
		eachPointer("Sources", e.Sources, func(s *api.SourceIntention) error {
			return cmp.Or(
				servicePattern("Name", s.Name),
				refuse(listed.again(callersOf(s)), fmt.Sprintf("Name %.80q is defined more than once", s.Name)),
				refuse(s.LegacyID != "" && !model.IsID(s.LegacyID), "LegacyID must be a UUID"),
				refuse(s.LegacyID != "" && ids.again(s.LegacyID), "LegacyID is that of another source"),
				model.ValidateMeta("LegacyMeta", s.LegacyMeta, true),
				prepareSource(s, e.Name),
			)
		}),
	)
	if err == nil {
		SortSources(e.Sources)
	}
	return err
}

func prepareSource(s *api.SourceIntention, destination string) error {
	s.Type = cmp.Or(s.Type, api.IntentionSourceConsul)
	s.Precedence = intention.Precedence(s.Name, destination)
	perRequest := len(s.Permissions) > 0
	return cmp.Or(
		oneOf("Type", s.Type, api.IntentionSourceConsul),
		refuse(len(s.Description) > maxDescriptionLength, fmt.Sprintf("Description exceeds maximum length %d", maxDescriptionLength)),
		refuse(s.Peer == Wildcard || s.SamenessGroup == Wildcard, "Peer and SamenessGroup cannot be the wildcard"),
		refuse(s.Peer != "" && s.SamenessGroup != "", "Peer and SamenessGroup exclude each other: keep one"),
		refuse(!perRequest && !isAction(s.Action), "Action must be set to 'allow' or 'deny'"),
		refuse(perRequest && s.Action != "", "Action must be omitted if Permissions are specified"),
		refuse(perRequest && destination == Wildcard, "Permissions cannot be specified on intentions with wildcarded destinations"),
		eachPointer("Permissions", s.Permissions, preparePermission),
	)
}

func isAction(action api.IntentionAction) bool {
	return action == api.IntentionActionAllow || action == api.IntentionActionDeny
}

func preparePermission(p *api.IntentionPermission) error {
	return cmp.Or(
		refuse(!isAction(p.Action), "Action must be set to 'allow' or 'deny'"),
		refuse(p.HTTP == nil, "HTTP is required"),
		optional("HTTP", p.HTTP, preparePermissionMatch),
		optional("JWT", p.JWT, checkJWTRequirement),
	)
}

func preparePermissionMatch(m *api.IntentionHTTPPermission) error {
	return cmp.Or(
		refuse(m.PathExact+m.PathPrefix+m.PathRegex == "" && len(m.Header)+len(m.Methods) == 0,
			`PathExact, PathPrefix, PathRegex, Header or Methods must be set: to match every request, use PathPrefix = "/"`),
		checkPathMatch(m.PathExact, m.PathPrefix, m.PathRegex),
		checkNormalPath("PathExact", m.PathExact, ""),
		checkNormalPath("PathPrefix", m.PathPrefix, "0"), // "/." is a fair prefix of "/.git"
		prepareMethods(m.Methods),
		each("Header", m.Header, func(h *api.IntentionHTTPHeaderPermission) error {
			return cmp.Or(
				checkMatchedHeader(h.Name),
				refuse(count(h.Present, h.Exact != "", h.Prefix != "", h.Suffix != "", h.Contains != "", h.Regex != "") != 1,
					"Present, Exact, Prefix, Suffix, Contains or Regex must be set, and only one"),
				refuse(h.IgnoreCase && (h.Present || h.Regex != ""), "IgnoreCase works only with Exact, Prefix, Suffix or Contains"),
				checkRegex("Regex", h.Regex),
			)
		}),
	)
}

// checkNormalPath refuses a path that no normalized request could match, since
// a deny on it would silently let everything through.
func checkNormalPath(field, path, rest string) error {
	if path == "" || intention.NormalizePath(path+rest) == path+rest {
		return nil
	}
	return fmt.Errorf("%s %.200q would never match, since paths are normalized first: write %.200q", field, path, intention.NormalizePath(path))
}

func checkJWTRequirement(r *api.IntentionJWTRequirement) error {
	return cmp.Or(
		refuse(len(r.Providers) == 0, "Providers must name at least one jwt-provider"),
		eachPointer("Providers", r.Providers, func(p *api.IntentionJWTProvider) error {
			return cmp.Or(required("Name", p.Name), eachPointer("VerifyClaims", p.VerifyClaims, func(c *api.IntentionJWTClaimVerification) error {
				return refuse(len(c.Path) == 0, "Path must be set")
			}))
		}),
	)
}

// JWTProviders returns the names of the providers that an entry requires tokens of.
func JWTProviders(e *api.ServiceIntentionsConfigEntry) []string {
	var names []string
	add := func(requirement *api.IntentionJWTRequirement) {
		for _, provider := range valueOf(requirement).Providers {
			names = append(names, provider.Name)
		}
	}
	add(e.JWT)
	for _, source := range e.Sources {
		for _, permission := range source.Permissions {
			add(permission.JWT)
		}
	}
	return names
}
