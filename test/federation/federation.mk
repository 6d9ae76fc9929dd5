.PHONY: test-rabbitmq-federation bench-shovel
test-rabbitmq-federation: ## Federate with the RabbitMQ at RABBITMQ_URL and RABBITMQ_HTTP_URL, which the command in RABBITMQ_CRASH kills and starts
	go test -count=1 -tags rabbitmq -run RabbitMQ ./test/federation

bench-shovel: ## Time shovels and federation, and RabbitMQ's too if RABBITMQ_URL and RABBITMQ_HTTP_URL are set
	go test -count=1 -tags rabbitmq -v -run BacklogSpeed ./test/federation
