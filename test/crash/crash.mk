.PHONY: test-crash test-syncs
test-crash: ## Run 100,000 simulated crashes
	go test -count=1 -timeout 0 -v ./test/crash -run TestCrashes -seeds 12500

test-syncs: ## Check that the crash test fails when any one sync is left out
	go test -count=1 -v ./test/crash -run TestEverySyncIsNeeded -skip-syncs

.PHONY: test-cluster-faults test-majority
test-cluster-faults: ## Run simulated clusters through 100,000 faults and more
	go test -count=1 -timeout 0 -v ./test/crash -run TestClusters -cluster-seeds 1000

test-majority: ## Check that the simulated clusters fail when a leader does not wait for a majority
	@dir=$$(mktemp -d); trap 'rm -rf $$dir' EXIT; \
	sed 's/for leading && r.applied < last .*/for ; leading; leading = false { r.store.Log().Agree(r.journal.at(last).end); break/' internal/cluster/ready.go >$$dir/ready.go; \
	echo "{\"Replace\": {\"internal/cluster/ready.go\": \"$$dir/ready.go\"}}" >$$dir/overlay; \
	go test -overlay $$dir/overlay -count=1 ./test/crash -run TestClusters -cluster-seeds 100 | grep -m 1 -A 2 'disagrees with the model'
