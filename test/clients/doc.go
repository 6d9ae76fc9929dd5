// Package clients runs the Java, Python and Node clients and Celery against the built
// broker. Its tests need those installed, so they are behind the build tag "clients".
//
// Each language's program takes the name of a pattern in the examples directory and must
// print what the Go example prints.
package clients
