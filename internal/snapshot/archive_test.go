package snapshot

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// stateWith returns a state with one key for each size, whose value does not compress.
func stateWith(sizes ...int) *state.View {
	store := state.NewStore()
	for i, size := range sizes {
		value := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(value)
		encoded, err := state.Encode(&state.WriteKey{Op: model.KVOp{Verb: model.VerbSet, Key: fmt.Sprint("key/", i), Value: value}}, time.Time{})
		if err != nil {
			panic(err)
		}
		store.Apply([]state.Entry{{Index: uint64(i + 2), Data: encoded.Data}})
	}
	return store.View()
}

func archiveOf(view *state.View) []byte {
	var archive bytes.Buffer
	if err := Of(view, 7).Write(&archive); err != nil {
		panic(err)
	}
	return archive.Bytes()
}

func TestAnArchiveReadsBackAsItWasWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		view := stateWith(rapid.SliceOfN(rapid.IntRange(1, 2*blockSize), 0, 4).Draw(t, "sizes")...)
		var copied bytes.Buffer
		meta, err := Copy(&copied, iotest.HalfReader(bytes.NewReader(archiveOf(view))))
		if err != nil || meta.Index != view.Applied() || meta.Term != 7 {
			t.Fatalf("Copy = %+v, %v", meta, err)
		}
		read, err := Read(&copied)
		if err != nil {
			t.Fatal(err)
		}
		same := func(a, b *model.KVEntry) bool {
			return a.Key == b.Key && bytes.Equal(a.Value, b.Value) && a.Indexes == b.Indexes
		}
		if read.Meta != meta || !slices.EqualFunc(read.View.Keys(""), view.Keys(""), same) {
			t.Fatal("what was read differs from what was written")
		}
	})
}

func wantRefused(t *testing.T, what string, archive []byte, words string) {
	t.Helper()
	_, readErr := Read(bytes.NewReader(archive))
	_, copyErr := Copy(io.Discard, bytes.NewReader(archive))
	for _, err := range []error{readErr, copyErr} {
		if model.KindOf(err) != model.KindInvalid || !strings.Contains(err.Error(), words) {
			t.Fatalf("%s: got %v, want an invalid-input error with %q", what, err, words)
		}
	}
}

func TestEveryCutAndEveryChangedByteIsRefused(t *testing.T) {
	archive := archiveOf(stateWith(40, 40))
	for i := range archive {
		wantRefused(t, fmt.Sprint("cut at ", i), archive[:i], "snapshot")
		changed := bytes.Clone(archive)
		changed[i] ^= 1 << (i % 8)
		wantRefused(t, fmt.Sprint("changed at ", i), changed, "snapshot")
	}
}

func TestARefusalSaysWhatIsWrong(t *testing.T) {
	archive := archiveOf(stateWith(3 * blockSize))
	start := bytes.IndexByte(archive, '\n') + 1
	block := func(n int) int { return start + n*(blockHeader+blockSize) }
	for name, test := range map[string]struct {
		archive []byte
		words   string
	}{
		"empty":            {nil, "empty"},
		"text":             {[]byte("<html>502 Bad Gateway</html>"), "not a Legate snapshot"},
		"an endless line":  {make([]byte, 1<<20), "not a Legate snapshot"},
		"Consul's":         {[]byte("\x1f\x8b\x08\x00"), "legate import"},
		"newer":            {[]byte("legate-snapshot 2\nanything"), "format 2"},
		"cut at a block":   {archive[:block(2)], "cut short"},
		"a block left out": {slices.Concat(archive[:block(1)], archive[block(2):]), "checksum"},
		"two in one file":  {slices.Concat(archive, archive), "follows its end"},
	} {
		wantRefused(t, name, test.archive, test.words)
	}
}

func TestASmallFileThatUnpacksPastTheLimitIsRefusedInLittleMemory(t *testing.T) {
	const limit = 64 << 20
	var bomb bytes.Buffer
	if err := write(&bomb, Meta{}, func(w io.Writer) error { _, err := w.Write(make([]byte, 2*limit)); return err }); err != nil {
		t.Fatal(err)
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := Receive(&bomb, limit)
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, ErrTooLarge) || used > limit/4 {
		t.Errorf("got %v after allocating %d bytes", err, used)
	}

	archive := archiveOf(stateWith(3 * blockSize))
	if got, err := Receive(bytes.NewReader(archive), limit); err != nil || !bytes.Equal(got, archive) {
		t.Errorf("within the limit: %v", err)
	}
	if _, err := Receive(bytes.NewReader(archive), int64(len(archive)/2)); !errors.Is(err, ErrTooLarge) {
		t.Errorf("past the limit: %v", err)
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, io.ErrShortWrite }

func TestAFailedWriteIsNotBlamedOnTheArchive(t *testing.T) {
	for _, size := range []int{1, 3 * blockSize} {
		view := stateWith(size)
		_, err := Copy(fullDisk{}, bytes.NewReader(archiveOf(view)))
		if !errors.Is(err, io.ErrShortWrite) || model.KindOf(err) == model.KindInvalid {
			t.Errorf("Copy = %v", err)
		}
		if err := Of(view, 1).Write(fullDisk{}); !errors.Is(err, io.ErrShortWrite) {
			t.Errorf("Write = %v", err)
		}
	}
}

// FuzzRead also hands its input over as a state inside good checksums, which
// would otherwise keep the fuzzer from the decoder.
func FuzzRead(f *testing.F) {
	var encoded bytes.Buffer
	if err := stateWith(3, 3).Write(&encoded); err != nil {
		f.Fatal(err)
	}
	f.Add(encoded.Bytes())
	f.Add(archiveOf(stateWith(3)))
	f.Fuzz(func(t *testing.T, input []byte) {
		var wrapped bytes.Buffer
		if err := write(&wrapped, Meta{}, func(w io.Writer) error { _, err := w.Write(input); return err }); err != nil {
			t.Fatal(err)
		}
		for _, archive := range [][]byte{input, wrapped.Bytes()} {
			read, err := Read(bytes.NewReader(archive))
			if err != nil {
				if model.KindOf(err) != model.KindInvalid {
					t.Fatalf("%v is not of KindInvalid", err)
				}
				continue
			}
			// What a restore accepts, every server must be able to save and load again.
			restored := new(state.View).Restored(read.View, 9)
			if _, err := Read(bytes.NewReader(archiveOf(restored))); err != nil {
				t.Fatal(err)
			}
		}
	})
}
