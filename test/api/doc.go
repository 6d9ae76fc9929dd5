// Package api tests the HTTP API, permissions and definitions against a broker in the test's process.
package api
