// Package shovel tests shovels: in a broker inside the test, whose other ends are real connections, and
// in the built binary through the HTTP API. The rabbitmq tag adds shovels to and from a real RabbitMQ.
package shovel
