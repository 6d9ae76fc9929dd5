.PHONY: console-libraries

console-libraries: ## Copy the console's libraries from npm again
	internal/console/vendor.sh
