apiVersion: v2
name: leveret
description: An AMQP, MQTT and STOMP broker for RabbitMQ clients, whose confirms mean "on disk"
type: application
version: 0.2.0
appVersion: 0.2.0
home: https://github.com/leveretmq/leveret
