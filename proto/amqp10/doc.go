// Package amqp10 reads and writes AMQP 1.0's type system and the sections of its messages.
//
// Readers work in place: a [Value] aliases the bytes that it was read from, and nothing is allocated
// unless they are malformed. Writers append to the caller's buffer, in the shortest encoding.
//
// No declared size or count is trusted. A size must fit in the input, a count in its size, and
// nesting in [MaxDepth], so the work that any input causes is in proportion to its length.
package amqp10

import (
	"errors"
	"fmt"
)

const (
	// MaxDepth is how deeply lists, maps, arrays and descriptors may nest.
	MaxDepth = 32
	// MaxEmptyElements is the most elements of an array whose elements take no bytes, such as nulls.
	MaxEmptyElements = 255
)

// ErrMalformed is wrapped by every error of this package. It is AMQP's decode-error.
var ErrMalformed = errors.New("malformed AMQP 1.0 data")

var (
	errShort = malformed("a value is cut short")
	errDeep  = malformed("values nest more than %d deep", MaxDepth)
	errCount = malformed("a list, map or array does not hold as many items as it declares")
)

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrMalformed, fmt.Sprintf(format, args...))
}
