package apiclient

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/consul/api"
)

// IsGarbled reports whether a listed key has another name than the list gives,
// since JSON puts U+FFFD for bytes that are not UTF-8. A name may also truly hold
// that character, so get is asked for the key of that name, or nil.
func IsGarbled(listed *api.KVPair, get func(key string) (*api.KVPair, error)) (bool, error) {
	if !strings.ContainsRune(listed.Key, utf8.RuneError) {
		return false, nil
	}
	named, err := get(listed.Key)
	if err != nil {
		return false, err
	}
	return named == nil || named.CreateIndex != listed.CreateIndex || named.ModifyIndex == listed.ModifyIndex && !bytes.Equal(named.Value, listed.Value), nil
}
