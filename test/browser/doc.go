// Package browser tests the web console in headless Chromium, through the page
// alone. Its tests need the build tag "browser" and chromium on PATH.
package browser
