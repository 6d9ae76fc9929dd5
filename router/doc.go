// Package router compiles the bindings of an exchange into a matcher: [Direct],
// [Fanout], [Topic], [Headers] or [Hash]. Their zero values are empty and ready to use.
//
// A target stands for one binding, so it is bound at most once in a matcher.
// Route appends each matching target once, in an order that depends only on the
// message and on the calls to Bind and Unbind so far. Unbinding what is not
// bound does nothing.
//
// # Concurrency
//
// Bind and Unbind need exclusive access. Except in a Hash, their amortised cost follows
// the size of the one binding, however many others there are. Any number of goroutines
// may call Route at once; none waits for another, and none allocates in the
// steady state. The only shared thing that Route writes is a topic's automaton,
// which is published through atomics.
package router
