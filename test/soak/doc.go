// Package soak runs a mixed load for a long time, kills its clients at random, and fails if the
// broker's memory, descriptors or disk use trend up. It needs the build tag soak: see "make soak".
package soak
