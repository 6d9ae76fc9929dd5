.PHONY: test-rabbitmq-shovel
test-rabbitmq-shovel: ## Shovel to and from the RabbitMQ at RABBITMQ_URL
	go test -count=1 -tags rabbitmq -run RabbitMQ ./test/shovel
