package model

import (
	"encoding/json"
	"fmt"
	"time"
)

// Duration is a time.Duration that JSON shows as a string such as "10s", and
// reads from such a string or from a number of nanoseconds.
type Duration time.Duration

func (d Duration) String() string { return time.Duration(d).String() }

// MarshalJSON implements json.Marshaler.
func (d Duration) MarshalJSON() ([]byte, error) { return json.Marshal(d.String()) }

// UnmarshalJSON implements json.Unmarshaler. An empty string and null are zero.
func (d *Duration) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) != nil {
		var nanoseconds float64
		if json.Unmarshal(data, &nanoseconds) != nil {
			return fmt.Errorf(`invalid duration %.40s: write one such as "10s"`, data)
		}
		*d = Duration(nanoseconds)
		return nil
	}
	if text == "" {
		*d = 0
		return nil
	}
	parsed, err := time.ParseDuration(text)
	if err != nil {
		return fmt.Errorf(`invalid duration %.40q: write one with a unit, such as "10s"`, text)
	}
	*d = Duration(parsed)
	return nil
}
