package router

import "slices"

// maxScannedTargets is the longest list that is searched without an index.
const maxScannedTargets = 16

// targets is a set with constant-time updates. Most hold one member, which is
// stored inline.
type targets[T comparable] struct {
	first    T
	rest     *targetList[T] // nil unless there are two or more
	occupied bool
}

type targetList[T comparable] struct {
	members   []T
	positions map[T]int // nil while members is short
}

func (s *targets[T]) add(target T) {
	if !s.occupied {
		s.first, s.occupied = target, true
		return
	}
	if s.rest == nil {
		s.rest = new(targetList[T])
	}
	s.rest.push(target)
}

func (s *targets[T]) remove(target T) {
	if s.rest == nil {
		if s.first == target {
			*s = targets[T]{}
		}
		return
	}
	if s.first == target {
		s.first = s.rest.take(len(s.rest.members) - 1)
	} else if i, ok := s.rest.find(target); ok {
		s.rest.take(i)
	}
	if len(s.rest.members) == 0 {
		s.rest = nil
	}
}

func (s *targets[T]) count() int {
	switch {
	case s.rest != nil:
		return 1 + len(s.rest.members)
	case s.occupied:
		return 1
	}
	return 0
}

func (s *targets[T]) appendTo(dst []T) []T {
	if s.occupied {
		dst = append(dst, s.first)
	}
	if s.rest != nil {
		dst = append(dst, s.rest.members...)
	}
	return dst
}

func (l *targetList[T]) push(target T) {
	l.members = append(l.members, target)
	if l.positions != nil {
		l.positions[target] = len(l.members) - 1
	} else if len(l.members) > maxScannedTargets {
		l.positions = make(map[T]int, len(l.members))
		for i, member := range l.members {
			l.positions[member] = i
		}
	}
}

func (l *targetList[T]) find(target T) (int, bool) {
	if l.positions == nil {
		i := slices.Index(l.members, target)
		return i, i >= 0
	}
	i, ok := l.positions[target]
	return i, ok
}

// take removes member i and moves the last one into its place.
func (l *targetList[T]) take(i int) T {
	last := len(l.members) - 1
	taken := l.members[i]
	l.members[i] = l.members[last]
	if l.positions != nil {
		l.positions[l.members[i]] = i
		delete(l.positions, taken)
	}
	l.members = slices.Delete(l.members, last, last+1)
	return taken
}
