// Package crash runs the whole broker on a simulated disk, crashes it at random, and checks what it
// recovers against what it had promised. docs/durability.md describes the model.
//
// A simulation has several actors, each with its own client, queues and model. Half the seeds
// interleave them on one goroutine, and half run them side by side with the store's maintenance.
package crash
