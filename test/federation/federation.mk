.PHONY: test-rabbitmq-federation
test-rabbitmq-federation: ## Federate with the RabbitMQ at RABBITMQ_URL and RABBITMQ_HTTP_URL, which the command in RABBITMQ_CRASH kills and starts
	go test -count=1 -tags rabbitmq -run RabbitMQ ./test/federation
