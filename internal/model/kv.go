package model

import "time"

// KVEntry is a key and its value. Keys are opaque bytes.
type KVEntry struct {
	LockIndex uint64 `cbor:"1,keyasint,omitempty"`
	Key       string `cbor:"2,keyasint"`
	Flags     uint64 `cbor:"3,keyasint,omitempty"`
	Value     []byte `cbor:"4,keyasint,omitempty"`
	Session   string `cbor:"5,keyasint,omitempty" json:",omitempty"`
	// ExpiresAt is when the leader deletes the key, if it was written with a TTL.
	ExpiresAt *time.Time `cbor:"6,keyasint,omitempty" json:",omitempty"`
	Indexes
}

// Verb names an operation on a key, or on a catalog object in a transaction.
type Verb string

// The verbs. The first five apply to every kind of object, the rest to keys only.
const (
	VerbGet            Verb = "get"
	VerbSet            Verb = "set"
	VerbCAS            Verb = "cas"
	VerbDelete         Verb = "delete"
	VerbDeleteCAS      Verb = "delete-cas"
	VerbDeleteTree     Verb = "delete-tree"
	VerbLock           Verb = "lock"
	VerbUnlock         Verb = "unlock"
	VerbGetOrEmpty     Verb = "get-or-empty"
	VerbGetTree        Verb = "get-tree"
	VerbCheckSession   Verb = "check-session"
	VerbCheckIndex     Verb = "check-index"
	VerbCheckNotExists Verb = "check-not-exists"
)

func (v Verb) appliesToAll() bool {
	return v == VerbGet || v == VerbSet || v == VerbCAS || v == VerbDelete || v == VerbDeleteCAS
}

// Reads reports whether the verb changes nothing.
func (v Verb) Reads() bool {
	switch v {
	case VerbGet, VerbGetOrEmpty, VerbGetTree, VerbCheckSession, VerbCheckIndex, VerbCheckNotExists:
		return true
	default:
		return false
	}
}

// KVOp is one operation on a key, or on all keys under a prefix.
type KVOp struct {
	Verb    Verb     `cbor:"1,keyasint"`
	Key     string   `cbor:"2,keyasint"`
	Value   []byte   `cbor:"3,keyasint,omitempty"`
	Flags   uint64   `cbor:"4,keyasint,omitempty"`
	Index   uint64   `cbor:"5,keyasint,omitempty"` // for the CAS verbs and check-index
	Session string   `cbor:"6,keyasint,omitempty"`
	TTL     Duration `cbor:"7,keyasint,omitempty"` // zero keeps the key for good
}

// maxKeyTTL keeps an expiry far inside what 64 bits of nanoseconds can hold.
const maxKeyTTL = 100 * 365 * 24 * time.Hour

// Validate checks the operation, with maxValue as the limit on its value.
func (op *KVOp) Validate(maxValue int) error {
	tree := op.Verb == VerbDeleteTree || op.Verb == VerbGetTree
	switch {
	case !tree && !op.Verb.appliesToAll() && !op.Verb.Reads() && op.Verb != VerbLock && op.Verb != VerbUnlock:
		return Invalid("unknown KV verb %q", op.Verb)
	case op.Key == "" && !tree:
		return Invalid("Missing key name")
	case len(op.Value) > maxValue:
		return ValueTooLarge(op.Key, maxValue)
	case op.TTL < 0 || time.Duration(op.TTL) > maxKeyTTL:
		return Invalid("TTL %s of key %q must be positive and under 100 years", op.TTL, op.Key)
	}
	return nil
}

// ValueTooLarge returns the error for a value of more than limit bytes.
func ValueTooLarge(key string, limit int) error {
	return TooLarge("Value for key %q is too large: Value exceeds %d byte limit; store less, or raise limits.kv_max_value_size", key, limit)
}
