package cli

import (
	"context"
	"regexp"

	"github.com/hashicorp/consul/api"
)

func eventCommands() []Command {
	return []Command{{
		Name:     "event",
		Synopsis: "Fire a user event",
		Args:     "[PAYLOAD]",
		Help:     "Agents that match the filters list the event and run their watches for it.",
		Example:  "legate event -name deploy -service web v1.2.3",
		Setup: func(f *Flags) Action {
			var event api.UserEvent
			f.StringVar(&event.Name, "name", "", "The event's `name`. Required.")
			f.StringVar(&event.NodeFilter, "node", "", "Only for nodes whose name matches this `regexp`.")
			f.StringVar(&event.ServiceFilter, "service", "", "Only for nodes with a service that matches this `regexp`.")
			f.StringVar(&event.TagFilter, "tag", "", "With -service: only where it has a tag that matches this `regexp`.")
			return f.Cluster().Run(func(ctx context.Context, c *Console, client *api.Client, args []string) error {
				if err := checkEvent(event); err != nil {
					return err
				}
				if len(args) > 0 {
					event.Payload = []byte(args[0])
				}
				id, _, err := client.Event().Fire(&event, (&api.WriteOptions{}).WithContext(ctx))
				if err != nil {
					return Failf(1, "Error firing event: %v", err)
				}
				c.Println("Event ID: " + id)
				return nil
			})
		},
	}}
}

func checkEvent(event api.UserEvent) error {
	switch {
	case event.Name == "":
		return Usagef("Event name must be specified, with -name")
	case event.TagFilter != "" && event.ServiceFilter == "":
		return Failf(1, "Cannot provide tag filter without service filter.")
	}
	for _, filter := range []struct{ kind, pattern string }{
		{"node", event.NodeFilter}, {"service", event.ServiceFilter}, {"tag", event.TagFilter},
	} {
		if _, err := regexp.Compile(filter.pattern); err != nil {
			return Failf(1, "Failed to compile %s filter regexp: %v", filter.kind, err)
		}
	}
	return nil
}
