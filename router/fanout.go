package router

// Fanout matches every binding. It takes keys only to have the same methods as
// [Direct] and [Topic].
type Fanout[T comparable] struct {
	bound targets[T]
}

// Bind routes every message to target.
func (f *Fanout[T]) Bind(_ string, target T) { f.bound.add(target) }

// Unbind undoes Bind.
func (f *Fanout[T]) Unbind(_ string, target T) { f.bound.remove(target) }

// Route appends every target.
func (f *Fanout[T]) Route(dst []T, _ []byte) []T { return f.bound.appendTo(dst) }
