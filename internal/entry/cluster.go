package entry

import (
	"cmp"
	"reflect"

	"github.com/hashicorp/consul/api"
)

// The kinds that concern whole clusters. They are stored for the tools that
// write them; nothing in Legate acts on them.

func prepareExports(e *api.ExportedServicesConfigEntry) error {
	return cmp.Or(
		refuse(e.Name != "default", `Name must be "default", the only partition`),
		each("Services", e.Services, func(s *api.ExportedService) error {
			return cmp.Or(
				servicePattern("Name", s.Name),
				refuse(len(s.Consumers) == 0, "Consumers must hold at least one consumer"),
				each("Consumers", s.Consumers, func(c *api.ServiceConsumer) error {
					return refuse(count(c.Peer != "", c.Partition != "", c.SamenessGroup != "") != 1, "Peer, Partition or SamenessGroup must be set, and only one")
				}),
			)
		}),
	)
}

func prepareSamenessGroup(e *api.SamenessGroupConfigEntry) error {
	listed := seen[api.SamenessGroupMember]{}
	return cmp.Or(
		refuse(len(e.Members) == 0, "Members must hold at least one member"),
		each("Members", e.Members, func(m *api.SamenessGroupMember) error {
			return cmp.Or(
				refuse((m.Peer == "") == (m.Partition == ""), "Peer or Partition must be set, and only one"),
				refuse(listed.again(*m), "Peer and Partition are those of an earlier member"),
			)
		}),
	)
}

func prepareAddressRateLimit(e *api.RateLimitIPConfigEntry) error {
	for field, value := range reflect.ValueOf(*e).Fields() {
		if rates, ok := value.Interface().(*api.ReadWriteRatesConfig); ok && rates != nil {
			if err := in(field.Name, checkRates(rates.ReadRate, rates.WriteRate)); err != nil {
				return err
			}
		}
	}
	return cmp.Or(oneOf("Mode", e.Mode, "permissive", "enforcing", "disabled"), checkRates(e.ReadRate, e.WriteRate))
}

func prepareGlobalRateLimit(e *api.GlobalRateLimitConfigEntry) error {
	e.Kind = api.RateLimit
	return optional("Config", e.Config, func(c *api.GlobalRateLimitConfig) error {
		return checkRates(valueOf(c.ReadRate), valueOf(c.WriteRate))
	})
}

func checkRates(read, write float64) error {
	return cmp.Or(notNegative("ReadRate", read), notNegative("WriteRate", write))
}
