// Package federation tests federation between brokers that run as processes, and with a real RabbitMQ under the tag rabbitmq.
package federation
