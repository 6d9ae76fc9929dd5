// Package shovel tests shovels: in a broker inside the test, whose other ends are real connections, and
// in the built binary through the HTTP API. The rabbitmq tag adds a measurement beside RabbitMQ.
package shovel
