FAULTS ?= 5
BACKLOG ?= 0
FAILOVER ?= .
FAILOVER_ROUNDS ?= 3

.PHONY: test-faults bench-failover
test-faults: ## Kill, wipe, pause and partition three nodes under load, and cut their power (FAULTS=5; needs root and iproute2)
	go test -count=1 -timeout 0 -tags root ./test/cluster -run 'UnderLoad|PowerCuts|LeadersDisk' -faults $(FAULTS)

bench-failover: ## Time failovers, handovers and a rejoin (BACKLOG=0 messages, FAILOVER=kill picks, FAILOVER_ROUNDS=3)
	go test -count=1 -timeout 0 ./test/cluster -run '^$$' -bench 'Failover/$(FAILOVER)' -benchtime $(FAILOVER_ROUNDS)x -backlog $(BACKLOG)
