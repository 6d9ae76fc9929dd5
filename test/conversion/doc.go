// Package conversion sends messages between AMQP 1.0 and the other protocols, and writes down what
// each reader gets. The files in testdata are what RabbitMQ 4.2 gives, and Leveret must give the same,
// but for a few listed differences.
//
// With the build tag rabbitmq the same scenes run on a real one; -update then writes the files anew.
package conversion
