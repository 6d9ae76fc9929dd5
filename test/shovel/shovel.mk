.PHONY: bench-shovel
bench-shovel: ## Time shovels beside the RabbitMQ at RABBITMQ_URL and RABBITMQ_HTTP_URL, which needs its shovel plugin
	go test -count=1 -tags rabbitmq -v -run 'RabbitMQ|BacklogSpeed' ./test/shovel
