.PHONY: test-root
test-root: ## Cut the power of, and fill, loop-mounted ext4 images (needs root and mkfs.ext4)
	go test -count=1 -tags root ./test/power
