package router

// Fanout matches every binding.
type Fanout[T comparable] struct {
	bound targets[T]
}

// Bind routes every message to target.
func (f *Fanout[T]) Bind(target T) { f.bound.add(target) }

// Unbind undoes Bind.
func (f *Fanout[T]) Unbind(target T) { f.bound.remove(target) }

// Route appends every target.
func (f *Fanout[T]) Route(dst []T) []T { return f.bound.appendTo(dst) }
