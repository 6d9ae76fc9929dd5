// Package amqp10 tests the broker's AMQP 1.0 frame by frame, through its sockets.
package amqp10
