.PHONY: soak
soak: ## Run a mixed load for 20 minutes, killing clients, and check that nothing grows
	go test -count=1 -tags soak -timeout 0 -v ./test/soak $(SOAK)
