.PHONY: measure-features
measure-features: ## Measure lateness, ten million delayed messages and a replay of a million
	go test -count=1 -tags soak -timeout 0 -v -run Measure ./test/features
