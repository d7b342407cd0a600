package freeform

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
)

func TestConfigsAsPeopleWriteThem(t *testing.T) {
	type check struct{ Interval time.Duration }
	type settings struct {
		BindPort    uint32
		HealthCheck check
	}
	whole := settings{80, check{time.Second}}
	for _, row := range []struct {
		config    string
		want      settings
		complaint string
	}{
		{`{"bind_port": 80, "health_check": {"interval": "1s"}, "other": true}`, whole, ""},
		{`{"BindPort": "80", "health_check": [{"Interval": 1000000000}]}`, whole, ""},
		{`{"bind_port": -1, "health_check": {"interval": "1s"}}`, settings{0, whole.HealthCheck}, "BindPort"},
		{`{"bind_port": 80, "health_check": {"interval": "soon"}}`, settings{BindPort: 80}, "Interval"},
		{`null`, settings{}, ""},
	} {
		var config map[string]any
		if err := json.Unmarshal([]byte(row.config), &config); err != nil {
			t.Fatal(err)
		}
		got, err := Decode[settings](config)
		if got != row.want || (err != nil) != (row.complaint != "") || err != nil && !strings.Contains(err.Error(), row.complaint) {
			t.Errorf("%s reads as %+v, %v", row.config, got, err)
		}
	}
}
