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
	sed -e 's/for leading && r.applied < last .*/for leading { r.store.Log().Agree(r.journal.at(last).end); break/' \
		-e 's/Agree(r.journal.at(r.applied).end)/Agree(max(r.store.Synced(), r.journal.at(r.applied).end))/' internal/cluster/ready.go >$$dir/ready.go; \
	echo "{\"Replace\": {\"internal/cluster/ready.go\": \"$$dir/ready.go\"}}" >$$dir/overlay; \
	go test -overlay $$dir/overlay -c -o $$dir/test ./test/crash; \
	for seed in $$(seq 100); do $$dir/test -test.run TestClusters -seed $$seed -cluster-seeds 1 2>&1 | grep -E 'leader .* disagrees with the model' && exit; done; exit 1
