// Package few has a map for what a connection mostly has one of. A built-in map takes about 250 bytes for its first entry.
package few

import "iter"

// Map keeps one entry in itself, and the others in a built-in map. Its values are not nil. The zero value is empty.
type Map[K comparable, T any] struct {
	key   K
	value *T
	rest  map[K]*T
}

// Get returns nil if the key has no value.
func (m *Map[K, T]) Get(key K) *T {
	if m.value != nil && m.key == key {
		return m.value
	}
	return m.rest[key]
}

// GetBytes is Get without a copy of the key.
func GetBytes[T any](m *Map[string, T], key []byte) *T {
	if m.value != nil && m.key == string(key) {
		return m.value
	}
	return m.rest[string(key)]
}

// Put sets or replaces the value of a key.
func (m *Map[K, T]) Put(key K, value *T) {
	m.Delete(key)
	switch {
	case m.value == nil:
		m.key, m.value = key, value
	case m.rest == nil:
		m.rest = map[K]*T{key: value}
	default:
		m.rest[key] = value
	}
}

// Delete removes a key, if it is there.
func (m *Map[K, T]) Delete(key K) {
	if m.value != nil && m.key == key {
		*m = Map[K, T]{rest: m.rest}
	}
	delete(m.rest, key)
}

// Values yields the values, in no order.
func (m *Map[K, T]) Values() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		if m.value != nil && !yield(m.value) {
			return
		}
		for _, value := range m.rest {
			if !yield(value) {
				return
			}
		}
	}
}
