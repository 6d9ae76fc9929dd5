// Package differential drives Leveret and a real RabbitMQ with the same random sequences of
// operations, and compares all that they send back. Its tests need the build tag rabbitmq and
// RABBITMQ_URL, which should name a vhost that nothing else uses.
package differential
