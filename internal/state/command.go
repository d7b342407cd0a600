package state

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/legate-mesh/legate/internal/model"
)

// Command is a change to the state, as a pointer to a struct. Its name and its
// fields are part of the stored format: add to them, but never rename.
type Command interface {
	name() string
	// apply makes the change. If it fails, all that it did is undone. It works
	// on its own decoded copy of the command, whose parts it may store.
	apply(tx *txn) error
}

// Entry is an encoded command at its place in the Raft log.
type Entry struct {
	Index uint64
	Data  []byte
}

// Outcome is what came of a command.
type Outcome struct {
	Index   uint64
	View    *View             // the state right after the command
	Results []model.TxnResult // what a transaction read and wrote
	Err     error             // why the command changed nothing
}

// ErrUndecodable marks an Outcome whose entry this version cannot read. A
// server must stop at one: skipping it would fork its state from its peers'.
var ErrUndecodable = errors.New("the Raft log holds a command that this version of Legate cannot read; upgrade this server")

// envelope is a command in the log.
type envelope struct {
	_    struct{} `cbor:",toarray"`
	Name string
	Now  int64 // Unix nanoseconds
	Body cbor.RawMessage
}

// The defaults would drop sub-second time, refuse keys that are not UTF-8, stop
// at 131,072 elements, and decode free-form config into maps that JSON cannot show.
var (
	encoding = must(cbor.EncOptions{Time: cbor.TimeRFC3339Nano}.EncMode())
	decoding = must(cbor.DecOptions{
		UTF8:             cbor.UTF8DecodeInvalid,
		MaxArrayElements: 1 << 24,
		MaxMapPairs:      1 << 24,
		MaxNestedLevels:  4 * model.MaxNesting,
		DefaultMapType:   reflect.TypeFor[map[string]any](),
	}.DecMode())
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Encode returns cmd as it is stored in the log. now is the time that it will see.
func Encode(cmd Command, now time.Time) ([]byte, error) {
	if schema.commands[cmd.name()] == nil {
		return nil, fmt.Errorf("command %s is missing from the schema", cmd.name())
	}
	body, err := encoding.Marshal(cmd)
	if err != nil {
		return nil, fmt.Errorf("encoding command %s: %w", cmd.name(), err)
	}
	// No server may be handed an entry that it would have to stop at.
	if err := decoding.Unmarshal(body, schema.commands[cmd.name()]()); err != nil {
		return nil, model.Invalid("the request cannot be stored: %w", err)
	}
	return encoding.Marshal(envelope{Name: cmd.name(), Now: now.UnixNano(), Body: body})
}

func decode(data []byte) (Command, time.Time, error) {
	var e envelope
	if err := decoding.Unmarshal(data, &e); err != nil {
		return nil, time.Time{}, fmt.Errorf("%w: %w", ErrUndecodable, err)
	}
	newCommand := schema.commands[e.Name]
	if newCommand == nil {
		return nil, time.Time{}, fmt.Errorf("%w: %q", ErrUndecodable, e.Name)
	}
	cmd := newCommand()
	if err := decoding.Unmarshal(e.Body, cmd); err != nil {
		return nil, time.Time{}, fmt.Errorf("%w: %s: %w", ErrUndecodable, e.Name, err)
	}
	return cmd, time.Unix(0, e.Now).UTC(), nil
}

// maker returns a function that makes empty commands of prototype's type.
func maker(prototype Command) func() Command {
	kind := reflect.TypeOf(prototype).Elem()
	return func() Command { return reflect.New(kind).Interface().(Command) }
}

// run applies one entry to v, and returns the topics that it touched.
func (v *View) run(e Entry) (Outcome, []Topic) {
	cmd, now, err := decode(e.Data)
	tx := v.begin(e.Index, now)
	if err == nil {
		err = cmd.apply(tx)
	}
	if err != nil {
		tx = v.begin(e.Index, now)
	}
	tx.applied = e.Index
	touched, results := tx.touched, tx.results
	return Outcome{Index: e.Index, View: tx.commit(), Results: results, Err: err}, touched
}
