.PHONY: test-crash test-syncs
test-crash: ## Run 100,000 simulated crashes
	go test -count=1 -timeout 0 -v ./test/crash -run TestCrashes -seeds 12500

test-syncs: ## Check that the crash test fails when any one sync is left out
	go test -count=1 -v ./test/crash -run TestEverySyncIsNeeded -skip-syncs
