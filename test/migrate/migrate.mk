.PHONY: test-migrate

test-migrate: ## Migrate 200,000 messages out of a spare RabbitMQ at RABBITMQ_URL and RABBITMQ_HTTP_URL
	go test -count=1 -tags rabbitmq -run RabbitMQ ./test/migrate
