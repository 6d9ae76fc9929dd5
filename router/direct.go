package router

// Direct matches the bindings whose key equals the routing key.
type Direct[T comparable] struct {
	byKey map[string]targets[T]
}

// Bind routes key to target.
func (d *Direct[T]) Bind(key string, target T) {
	if d.byKey == nil {
		d.byKey = make(map[string]targets[T])
	}
	bound := d.byKey[key]
	bound.add(target)
	d.byKey[key] = bound
}

// Unbind undoes Bind.
func (d *Direct[T]) Unbind(key string, target T) {
	bound := d.byKey[key]
	bound.remove(target)
	if bound.occupied {
		d.byKey[key] = bound
		return
	}
	delete(d.byKey, key)
	if len(d.byKey) == 0 {
		d.byKey = nil
	}
}

// Route appends the targets bound to key.
func (d *Direct[T]) Route(dst []T, key []byte) []T {
	bound := d.byKey[string(key)]
	return bound.appendTo(dst)
}
