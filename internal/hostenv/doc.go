// Package hostenv shows Go the environment variables that the host program has set.
//
// A Go shared library sees only those that the process started with, and misses what Python's os.environ or C's
// setenv has changed since.
package hostenv
