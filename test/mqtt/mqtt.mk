.PHONY: test-rabbitmq-mqtt
test-rabbitmq-mqtt: ## Compare MQTT with the RabbitMQ at RABBITMQ_URL, RABBITMQ_MQTT and RABBITMQ_STOMP (HOST:PORT)
	go test -count=1 -tags rabbitmq -run RabbitMQ ./test/mqtt
