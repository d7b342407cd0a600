package promise

import (
	"reflect"
	"slices"
	"testing"
	"time"
)

func TestStoredFieldsAreNamedAsTheEncoderNamesThem(t *testing.T) {
	type shared struct{ Index uint64 }
	type row struct {
		shared
		Plain    string `json:",omitempty"`
		Renamed  bool   `json:"other"`
		Both     int    `cbor:"1,keyasint" json:"-"`
		Skipped  string `json:"-"`
		At       *time.Time
		Meta     map[string][]string
		Children []row
	}
	want := []string{"row.Index uint64", "row.Plain string", "row.other bool", "row.1 int", "row.At", "row.Meta{}[] string", "row.Children[]"}
	if got := StoredFields("row", reflect.TypeFor[*row](), "cbor", "json"); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
