package connect

import "testing"

func TestTargetOf(t *testing.T) {
	for address, want := range map[string]Target{
		"db":                        {Name: "db"},
		"db:443":                    {Name: "db"},
		"db.v2:80":                  {Name: "db.v2"},
		"db.service":                {Name: "db.service"},
		"db.service.consul:443":     {Name: "db"},
		"db.connect.consul.":        {Name: "db"},
		"db.service.dc2.consul:443": {Name: "db", Datacenter: "dc2"},
		"near.query.consul":         {Name: "near", Query: true},
		"query.service.consul":      {Name: "query"},
		"service.consul":            {Name: "service.consul"},
	} {
		if got := targetOf(address); got != want {
			t.Errorf("targetOf(%q) = %+v, want %+v", address, got, want)
		}
	}
}
