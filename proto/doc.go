// Package proto reads and writes AMQP 0-9-1 with RabbitMQ's extensions: frames,
// methods, content headers, message properties and field tables.
//
// It parses in place, appends to the caller's buffer and does no I/O. A parsed
// []byte aliases its input and is valid for as long as the input is; a string,
// and a Table in a method, is a copy. After a failed Parse the receiver's
// contents are unspecified.
//
// The package holds no mutable state, so it is safe for concurrent use as long
// as no goroutine writes to a value or buffer that another is using.
package proto

//go:generate go run ./internal/gen
