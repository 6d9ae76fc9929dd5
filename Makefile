GOLANGCI_LINT := go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
export CGO_ENABLED = 0
.DEFAULT_GOAL := help

.PHONY: help build run test test-race test-clients test-rabbitmq lint bench pgo clean

-include */*/*.mk packaging/*.mk

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-18s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build the programs into bin/
	go build -trimpath -o bin/ ./cmd/...

run: build ## Run the broker on loopback, with its data in ./leveret-data
	bin/leveret serve

# Tests spend much of their time waiting for timers and syncs, so two packages for each core keep the cores busy.
TEST_JOBS ?= $(shell echo $$((2 * $$(nproc))))

test: ## Run the tests that need only Go (TEST_JOBS packages at a time)
	go test -vet=off -p $(TEST_JOBS) -parallel $(TEST_JOBS) ./...

# These mostly start programs and hash passwords, which the detector makes very slow.
NOT_RACED ?= /test/(backup|bench|cluster|ctl|daemon|golden|migrate)$$

test-race: ## Run most of them under the race detector (needs a C compiler; NOT_RACED=none runs all)
	CGO_ENABLED=1 go test -race -short $$(go list ./... | grep -Ev '$(NOT_RACED)')

test-clients: ## Run the Java, Python, Celery and Node clients against the broker
	npm ci --prefix test/clients/node --no-audit --no-fund
	go test -count=1 -tags clients ./test/clients

lint: ## Run go vet and golangci-lint on everything
	go vet -tags clients,rabbitmq,root,soak,browser,servers ./...
	$(GOLANGCI_LINT) run

# Starts a broker for the rest of a recipe, and sets $$amqp, $$http and $$pid.
fresh_broker = dir=$$(mktemp -d -p . .bench.XXXXXX); \
	bin/leveret serve --data-dir $$dir/data --amqp-listen 127.0.0.1:0 --http-listen 127.0.0.1:0 >$$dir/out & pid=$$!; \
	trap 'kill $$pid; wait $$pid; rm -rf $$dir' EXIT; \
	until grep -qs ready $$dir/out; do kill -0 $$pid || exit 1; sleep 0.1; done; \
	amqp=$$(awk '/^AMQP/ { print $$NF }' $$dir/out); http=$$(awk '/^HTTP/ { print $$NF }' $$dir/out)

bench: build ## Benchmark a fresh broker; PEERS="amqp://..." adds others, BENCH="-w confirm" picks
	@$(fresh_broker); \
	bin/leveret-bench $(BENCH) "amqp://$$amqp?name=leveret&pid=$$pid" $(foreach url,$(PEERS),'$(url)')

pgo: build ## Record the profile that guides the compiler
	@$(fresh_broker); \
	curl -fsS -u guest:guest -o $$dir/profile "http://$$http/debug/pprof/profile?seconds=14" & recording=$$!; \
	bin/leveret-bench -w confirm,many-queues,confirm-each,transient,fanout,topic -d 1s -r 1 "amqp://$$amqp" && \
	wait $$recording && mv $$dir/profile cmd/leveret/default.pgo

clean: ## Remove what was built
	rm -rf bin
