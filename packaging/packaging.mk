.PHONY: deb test-deb

deb: build ## Build the Debian package into bin/
	rm -f bin/*.deb
	packaging/build-deb

test-deb: deb ## Install, use and purge the package on this machine (needs root)
	packaging/test-deb bin/leveret_*.deb
