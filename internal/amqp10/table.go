package amqp10

import "slices"

// table holds sessions by channel, or links by handle. Clients use the lowest numbers that are free.
type table[T any] []*T

func (t table[T]) get(number uint32) *T {
	if uint64(number) < uint64(len(t)) {
		return t[number]
	}
	return nil
}

func (t *table[T]) put(number uint32, item *T) {
	for uint32(len(*t)) <= number {
		*t = append(*t, nil)
	}
	(*t)[number] = item
}

// free returns the number wanted if that is free, and else the lowest that is.
func (t table[T]) free(wanted uint32) uint32 {
	if t.get(wanted) == nil {
		return wanted
	}
	if lowest := slices.Index(t, nil); lowest >= 0 {
		return uint32(lowest)
	}
	return uint32(len(t))
}

func (t table[T]) remove(item *T) {
	if i := slices.Index(t, item); i >= 0 {
		t[i] = nil
	}
}
