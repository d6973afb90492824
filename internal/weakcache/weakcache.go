// Package weakcache memoizes values until the next garbage collection. A pass over a whole
// ledger then keeps little of it in memory, and repeated reads of one part still decode it once.
package weakcache

import (
	"sync"
	"weak"
)

// Value is one memoized value. The zero Value is empty, and it is safe for concurrent use.
type Value[T any] struct {
	lock    sync.Mutex
	pointer weak.Pointer[T]
}

// Get returns the value, and calls load if there is none. It does not memoize an error.
func (v *Value[T]) Get(load func() (T, error)) (T, error) {
	v.lock.Lock()
	defer v.lock.Unlock()
	if value := v.pointer.Value(); value != nil {
		return *value, nil
	}
	value, err := load()
	if err == nil {
		v.pointer = weak.Make(&value)
	}
	return value, err
}
