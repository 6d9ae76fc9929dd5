// Package relay is what shovels and federation links share. A [Relay] moves messages from one broker's queue to
// another broker, either of which may be this one, and acknowledges each only after the destination has confirmed it.
// A [Supervisor] keeps one running for each definition.
//
// A relay has one goroutine, which owns its window of messages and polls its two ends without blocking. An end
// wakes it when it has events. A local end runs on that goroutine. A remote end adds a reader and a writer.
package relay
