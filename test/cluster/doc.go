// Package cluster tests three nodes as real processes. The tests under the root tag put them in
// network namespaces and on loop devices. test/crash has the simulation.
package cluster
