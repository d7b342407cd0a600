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
	// Decoded, if it is there, spares the decoding of Data.
	Decoded *Decoded
}

// Outcome is what came of a command.
type Outcome struct {
	Index    uint64
	View     *View             // the state right after the command; nil after a write to keys or the catalog
	KeyIndex uint64            // after a WriteKey, what a read of its key would have had
	Results  []model.TxnResult // what a transaction read and wrote
	Err      error             // why the command changed nothing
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

// Decoded is a command as every server reads it from the log. It can be applied once.
type Decoded struct {
	command Command
	now     time.Time
}

// Encode returns cmd as it is stored in the log, and as it is read from there. now is the time that it will see.
func Encode(cmd Command, now time.Time) (Entry, error) {
	if schema.commands[cmd.name()] == nil {
		return Entry{}, fmt.Errorf("command %s is missing from the schema", cmd.name())
	}
	body, err := encoding.Marshal(cmd)
	if err != nil {
		return Entry{}, fmt.Errorf("encoding command %s: %w", cmd.name(), err)
	}
	data, err := encoding.Marshal(envelope{Name: cmd.name(), Now: now.UnixNano(), Body: body})
	if err != nil {
		return Entry{}, fmt.Errorf("encoding command %s: %w", cmd.name(), err)
	}
	// No server may be handed an entry that it would have to stop at.
	decoded, err := decode(data)
	if err != nil {
		return Entry{}, model.Invalid("the request cannot be stored: %w", err)
	}
	return Entry{Data: data, Decoded: decoded}, nil
}

func decode(data []byte) (*Decoded, error) {
	var e envelope
	if err := decoding.Unmarshal(data, &e); err != nil {
		return nil, err
	}
	newCommand := schema.commands[e.Name]
	if newCommand == nil {
		return nil, fmt.Errorf("%q", e.Name)
	}
	cmd := newCommand()
	if err := decoding.Unmarshal(e.Body, cmd); err != nil {
		return nil, fmt.Errorf("%s: %w", e.Name, err)
	}
	return &Decoded{command: cmd, now: time.Unix(0, e.Now).UTC()}, nil
}

// decode returns the entry's command, or an empty one with an ErrUndecodable.
func (e Entry) decode() (*Decoded, error) {
	if e.Decoded != nil {
		return e.Decoded, nil
	}
	decoded, err := decode(e.Data)
	if err != nil {
		return new(Decoded), fmt.Errorf("%w: %w", ErrUndecodable, err)
	}
	return decoded, nil
}

// maker returns a function that makes empty commands of prototype's type.
func maker(prototype Command) func() Command {
	kind := reflect.TypeOf(prototype).Elem()
	return func() Command { return reflect.New(kind).Interface().(Command) }
}
