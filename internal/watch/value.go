// Package watch shares changing values among their holders. A slow reader
// gets the newest value, never a queue, and a subscription lives only while
// somebody holds it.
package watch

import "sync"

// Value holds the newest version of something and tells readers when it
// changes. The zero Value holds T's zero value and is ready to use.
type Value[T any] struct {
	mu      sync.Mutex
	value   T
	changed chan struct{}
}

// Get returns the value, and a channel that is closed at the next Set.
func (v *Value[T]) Get() (T, <-chan struct{}) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.changed == nil {
		v.changed = make(chan struct{})
	}
	return v.value, v.changed
}

// Set replaces the value and wakes its readers.
func (v *Value[T]) Set(value T) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.value = value
	if v.changed != nil {
		close(v.changed)
		v.changed = nil
	}
}
