.PHONY: test-browser

test-browser: ## Test the web console in headless Chromium (needs chromium on PATH)
	go test -count=1 -tags browser ./test/browser
