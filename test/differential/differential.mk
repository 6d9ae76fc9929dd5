test-rabbitmq: ## Compare with the RabbitMQ at RABBITMQ_URL; SEEDS=N or FIRST-LAST picks sequences
	$(if $(RABBITMQ_URL),,$(error set RABBITMQ_URL to a RabbitMQ 4.2 with the consistent-hash plugin))
	go test -count=1 -p 1 -timeout 30m -tags rabbitmq ./test/differential ./bench
