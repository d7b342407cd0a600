package local

import (
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
)

const maxBatchBytes = 1 << 20

// batcher fills requests of bounded size. After an error it sends no more.
type batcher struct {
	flush   func(model.SyncRequest) error
	request model.SyncRequest
	bytes   int
	err     error
}

func (b *batcher) reserve(size int) { b.reserveWithin(size, maxBatchBytes) }

func (b *batcher) reserveWithin(size, limit int) {
	if b.bytes+size > limit {
		b.end()
	}
	b.bytes += size
}

// addCheck takes a limit so that a service's own checks can stay in its request.
func (b *batcher) addCheck(c *model.Check, limit int) {
	c.ServiceName, c.ServiceTags = "", nil // the catalog fills these in
	b.reserveWithin(sizeOf(c), limit)
	b.request.Checks = append(b.request.Checks, c)
}

func (b *batcher) end() {
	if b.err == nil && !b.request.Empty() {
		b.err = b.flush(b.request)
	}
	b.request, b.bytes = model.SyncRequest{}, 0
}

// sizeOf returns a value's size in a request. One that cannot be encoded fails when it is sent.
func sizeOf[T any](value T) int {
	encoded, _ := state.Marshal(value)
	return len(encoded)
}
