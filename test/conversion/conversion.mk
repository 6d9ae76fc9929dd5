.PHONY: test-rabbitmq-conversion
test-rabbitmq-conversion: ## Compare AMQP 1.0's conversions with the RabbitMQ at RABBITMQ_URL, RABBITMQ_MQTT and RABBITMQ_STOMP
	go test -count=1 -tags rabbitmq -run RabbitMQ ./test/conversion
