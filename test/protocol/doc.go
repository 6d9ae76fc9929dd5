// Package protocol tests the built broker's AMQP behaviour, frame by frame.
//
// Most tests are scenarios in testdata, in the notation of package wire. Those under rabbitmq are
// also played against a real RabbitMQ by "make test-rabbitmq"; those under leveret need a restart,
// or show a deliberate difference. To add one, write its actions, fill in their effects with
// "go test ./test/protocol -run Scenarios -update", and read what that wrote.
package protocol
