.PHONY: measure
measure: ## Measure large backlogs, restarts, disk use and many queues (needs 8 GB of disk)
	go test -count=1 -tags soak -timeout 0 -v ./test/scale -run TestMeasure$(MEASURE)
