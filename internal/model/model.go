// Package model holds Legate's data types, their defaults and their validation.
//
// A value that has been stored in state is shared by every reader and must
// never be changed: copy it first. Field names and cbor tags are part of the
// stored format, so they may be added to but never renamed or reused.
package model

import "github.com/google/uuid"

// Version is Legate's own version. A release build sets it with -ldflags.
var Version = "0.1.0-dev"

// ConsulVersion is the Consul release whose API Legate speaks. Clients such as
// Nomad gate features on it, so it is what the agent reports as its version.
const ConsulVersion = "1.22.0"

// Indexes records the Raft indexes at which an object was made and last changed.
type Indexes struct {
	CreateIndex uint64 `cbor:"-1,keyasint,omitempty" bexpr:"-"`
	ModifyIndex uint64 `cbor:"-2,keyasint,omitempty" bexpr:"-"`
}

// NewID returns a random UUID.
func NewID() string { return uuid.NewString() }

// IsID reports whether s is a UUID in its usual 36-character form.
func IsID(s string) bool { return len(s) == 36 && uuid.Validate(s) == nil }
