package migrate

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/entry"
)

// entries covers config entries, but for intentions that were made by ID.
func (m *importer) entries() kind[json.RawMessage] {
	return kind[json.RawMessage]{
		name: "config entries",
		list: func(ctx context.Context, s side) (map[string]json.RawMessage, error) {
			entries := make(map[string]json.RawMessage)
			for _, kind := range entry.Kinds() {
				some, err := get[[]json.RawMessage](ctx, s, "/v1/config/"+kind, "")
				if isRefusal(err) && (statusOf(err) == http.StatusBadRequest || strings.Contains(err.Error(), "invalid config entry kind")) {
					continue // this version has no such kind
				} else if err != nil {
					return nil, err
				}
				for _, raw := range some {
					var head struct {
						Name    string
						Sources []struct{ LegacyID string }
					}
					if err := json.Unmarshal(raw, &head); err != nil {
						return nil, err
					}
					if s == m.to || len(head.Sources) == 0 || head.Sources[0].LegacyID == "" {
						entries[kind+"/"+cmp.Or(head.Name, kind)] = raw
					}
				}
			}
			return entries, nil
		},
		same: sameJSON[json.RawMessage],
		write: func(ctx context.Context, c change[json.RawMessage]) error {
			return send(ctx, m.to, http.MethodPut, "/v1/config", "", c.source)
		},
		dependent: true,
	}
}

// intentions covers those that were made by ID, as all are before Consul 1.9. They get new IDs.
func (m *importer) intentions() kind[api.Intention] {
	const path = "/v1/connect/intentions"
	portable := func(i api.Intention) api.Intention {
		return api.Intention{
			SourceName: i.SourceName, DestinationName: i.DestinationName, SourceType: i.SourceType,
			Action: i.Action, Permissions: i.Permissions, Description: i.Description, Meta: i.Meta,
		}
	}
	return kind[api.Intention]{
		name: "intentions",
		list: func(ctx context.Context, s side) (map[string]api.Intention, error) {
			intentions, err := get[[]api.Intention](ctx, s, path, "")
			intentions = slices.DeleteFunc(intentions, func(i api.Intention) bool { return i.ID == "" && s == m.from })
			return byName(intentions, func(i api.Intention) string { return i.SourceName + " => " + i.DestinationName }), err
		},
		same: func(a, b api.Intention) bool { return sameJSON(portable(a), portable(b)) },
		vet: func(i api.Intention, _ *api.Intention) (string, error) {
			for _, namespace := range []string{i.SourceNS, i.DestinationNS} {
				if namespace != "" && namespace != "default" && namespace != "*" {
					return "", cannot("it names the namespace %s, and Legate has none", namespace)
				}
			}
			return "", nil
		},
		write: func(ctx context.Context, c change[api.Intention]) error {
			switch {
			case c.existing == nil:
				return send(ctx, m.to, http.MethodPost, path, "", portable(c.source))
			case c.existing.ID == "":
				pair := url.Values{"source": {c.source.SourceName}, "destination": {c.source.DestinationName}}
				return send(ctx, m.to, http.MethodPut, path+"/exact", pair.Encode(), portable(c.source))
			}
			return put(ctx, m.to, path, c.existing.ID, portable(c.source))
		},
	}
}
