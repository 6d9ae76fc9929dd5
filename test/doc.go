// Package test drives the built binaries from outside, as their users do: with real
// processes, sockets, signals and clients. Package brokertest starts the broker for it.
package test
