// Package daemon tests the leveret command as an operator meets it: settings, TLS, metrics, systemd and check.
package daemon
