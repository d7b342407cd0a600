package history

import (
	"maps"
	"slices"

	"github.com/anishathalye/porcupine"
)

type verb string

const (
	get     verb = "get"
	put     verb = "put"
	cas     verb = "cas"
	acquire verb = "acquire"
	release verb = "release"
	end     verb = "end" // of a session, which frees its lock
	save    verb = "save"
	restore verb = "restore"
)

// call is one request about a key. A register's every value is written once,
// so a CAS on an index is a CAS on the value that was read with it. A lock's
// value is the session that holds it.
type call struct {
	Verb     verb
	Key      string
	Value    string // read or written; or the session that asks
	Expected string // by a CAS
	Refused  bool   // the answer was false
	Unknown  bool   // no answer came: it may take effect at any later time, or never
	Agent    string
}

// cell is a key as a single machine would hold it, and as the snapshot does.
type cell struct{ value, saved string }

// step reports whether the call could have been answered as it was, and what it leaves.
func (c cell) step(op call) (bool, cell) {
	possible, next := true, c
	switch op.Verb {
	case get:
		return op.Value == c.value, c
	case put:
		next.value = op.Value
	case cas:
		possible, next.value = op.Expected == c.value, op.Value
	case acquire:
		possible, next.value = c.value == "" || c.value == op.Value, op.Value
	case release:
		possible, next.value = c.value == op.Value, ""
	case end:
		if c.value == op.Value {
			next.value = ""
		}
	case save:
		next.saved = c.value
	case restore:
		next.value = c.saved
	}
	if !possible {
		return op.Refused || op.Unknown, c
	}
	return !op.Refused, next
}

// byKey splits a history into one for each key. A call with no key is in all of them.
func byKey(ops []porcupine.Operation) [][]porcupine.Operation {
	parts := map[string][]porcupine.Operation{}
	for _, op := range ops {
		key := op.Input.(call).Key
		parts[key] = append(parts[key], op)
	}
	everywhere := parts[""]
	delete(parts, "")
	var histories [][]porcupine.Operation
	for _, key := range slices.Sorted(maps.Keys(parts)) {
		histories = append(histories, append(parts[key], everywhere...))
	}
	return histories
}
