package intention

import (
	"cmp"

	"github.com/hashicorp/consul/api"
)

// FromEntry returns the intentions that an entry holds, as the intention
// routes show them.
func FromEntry(entry *api.ServiceIntentionsConfigEntry) []*api.Intention {
	intentions := make([]*api.Intention, 0, len(entry.Sources))
	for _, source := range entry.Sources {
		i := &api.Intention{
			ID:                  source.LegacyID,
			Description:         source.Description,
			SourceNS:            api.IntentionDefaultNamespace,
			SourceName:          source.Name,
			SourcePeer:          source.Peer,
			SourceSamenessGroup: source.SamenessGroup,
			SourceType:          api.IntentionSourceConsul,
			DestinationNS:       api.IntentionDefaultNamespace,
			DestinationName:     entry.Name,
			Action:              source.Action,
			Permissions:         source.Permissions,
			Meta:                source.LegacyMeta,
			Precedence:          Precedence(source.Name, entry.Name),
			CreateIndex:         entry.CreateIndex,
			ModifyIndex:         entry.ModifyIndex,
		}
		if i.ID == "" && len(i.Meta) == 0 {
			i.Meta = entry.Meta
		}
		if source.LegacyCreateTime != nil && source.LegacyUpdateTime != nil {
			i.CreatedAt, i.UpdatedAt = *source.LegacyCreateTime, *source.LegacyUpdateTime
		}
		if entry.JWT != nil {
			requireJWT(i, entry.JWT)
		}
		intentions = append(intentions, i)
	}
	return intentions
}

// requireJWT moves an entry's token requirement into an intention's
// permissions. An intention has no other place for it, and a proxy that saw a
// plain allow would admit callers without a token.
func requireJWT(i *api.Intention, requirement *api.IntentionJWTRequirement) {
	permissions := i.Permissions
	if i.Action == api.IntentionActionAllow {
		permissions = []*api.IntentionPermission{{Action: i.Action, HTTP: &api.IntentionHTTPPermission{PathPrefix: "/"}}}
		i.Action = ""
	}
	i.Permissions = nil
	for _, p := range permissions {
		guarded := *p
		if p.Action == api.IntentionActionAllow {
			guarded.JWT = cmp.Or(p.JWT, requirement)
		}
		i.Permissions = append(i.Permissions, &guarded)
	}
}
